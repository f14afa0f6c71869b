//! Runs [`ravelin_fuzz::endpoint`] under libFuzzer.

#![no_main]

ravelin_fuzz::target!(endpoint);
