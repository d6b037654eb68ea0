//! The report on where a program spends its time.
