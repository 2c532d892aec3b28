/* The C peers of speed.py. Each learns y from `taps` samples of x, one sample at a time. */
#include <floatfann.h>
#include <liquid/liquid.h>
#include <math.h>
#include <stdlib.h>

static float small_random(void) { return 0.2f * rand() / RAND_MAX - 0.1f; }

/* Backpropagation through one hidden layer, as one would first write it. */
void plain_c(const float *x, const float *y, float *out, int count, int taps, int units) {
    float inner[units][taps], bias[units], outer[units], hidden[units], offset = 0, rate = 0.01f;
    for (int j = 0; j < units; j++) {
        bias[j] = 0;
        outer[j] = small_random();
        for (int i = 0; i < taps; i++) inner[j][i] = small_random();
    }
    for (int k = taps - 1; k < count; k++) {
        const float *row = x + k - taps + 1;
        for (int j = 0; j < units; j++) {
            float sum = bias[j];
            for (int i = 0; i < taps; i++) sum += inner[j][i] * row[i];
            hidden[j] = sum;
        }
        for (int j = 0; j < units; j++) hidden[j] = tanhf(hidden[j]);
        float estimate = offset;
        for (int j = 0; j < units; j++) estimate += outer[j] * hidden[j];
        out[k] = estimate;
        float step = rate * (y[k] - estimate);
        offset += step;
        for (int j = 0; j < units; j++) {
            float delta = step * outer[j] * (1 - hidden[j] * hidden[j]);
            outer[j] += step * hidden[j];
            bias[j] += delta;
            for (int i = 0; i < taps; i++) inner[j][i] += delta * row[i];
        }
    }
}

void fann(float *x, float *y, float *out, int count, int taps, int units) {
    struct fann *network = fann_create_standard(3, taps, units, 1);
    fann_set_activation_function_hidden(network, FANN_SIGMOID_SYMMETRIC);
    fann_set_activation_function_output(network, FANN_LINEAR);
    fann_set_learning_rate(network, 0.01f);
    for (int k = taps - 1; k < count; k++) {
        fann_train(network, x + k - taps + 1, y + k);
        out[k] = (network->last_layer - 1)->first_neuron->value;
    }
    fann_destroy(network);
}

void liquid(const float *x, const float *y, float *out, int count, int taps, int units) {
    eqlms_rrrf filter = eqlms_rrrf_create(NULL, taps);
    for (int k = 0; k < count; k++) {
        eqlms_rrrf_push(filter, x[k]);
        eqlms_rrrf_execute(filter, out + k);
        eqlms_rrrf_step(filter, y[k], out[k]);
    }
    eqlms_rrrf_destroy(filter);
}
