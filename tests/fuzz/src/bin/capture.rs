//! Runs [`ravelin_fuzz::capture`] under libFuzzer.

#![no_main]

ravelin_fuzz::target!(capture);
