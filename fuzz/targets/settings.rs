#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| odraz_fuzz::settings::run(input));
