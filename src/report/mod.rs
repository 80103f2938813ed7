//! Averages, fits and plots of a run.
