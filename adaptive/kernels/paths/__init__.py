"""Forecasts of a series at every step up to the horizon, by a combination of the twin and simple forecasters."""
