//! Turns on poisoning under AddressSanitizer, which stable Rust cannot test for in a `cfg`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(address_sanitizer)");
    if std::env::var("CARGO_CFG_SANITIZE")
        .is_ok_and(|list| list.split(',').any(|name| name == "address"))
    {
        println!("cargo::rustc-cfg=address_sanitizer");
    }
}
