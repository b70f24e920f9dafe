//! Start-up and exit alone.
#![no_std]
#![no_main]

tenure_firmware::measure!({
    tenure_firmware::any_len();
});
