//! Links with the install that TENON_PREFIX names.

fn main() {
    let prefix = std::env::var("TENON_PREFIX").expect("TENON_PREFIX must name an install of Tenon");
    let folder = std::fs::canonicalize(format!("{prefix}/lib")).expect("TENON_PREFIX has no lib folder");
    println!("cargo:rerun-if-env-changed=TENON_PREFIX");
    println!("cargo:rustc-link-search=native={}", folder.display());
    println!("cargo:rustc-link-lib=dylib=tenon-app");
    println!("cargo:rustc-link-arg=-Wl,-rpath,{}", folder.display());
}
