//! Links the command at a fixed address on Linux. Relocating it takes 2 ms of every start, which is
//! as long as all the rest of `sandfs fork`. Libraries, heap and stacks stay at random places.

fn main() {
    let target = |part| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default();
    if target("OS") == "linux"
        && target("ENV") == "gnu"
        && !target("FEATURE").contains("crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
