//! A safe binding of as much of <tenon/app.h> as this app needs.

use std::ffi::{c_char, c_void, CStr, CString};
use std::ptr::{null, null_mut};

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Every handle is opaque, and so is an error.
type Raw = *mut c_void;
const FLOAT32: i32 = 1;

extern "C" {
    fn tenon_app_error_message(error: Raw) -> *const c_char;
    fn tenon_app_error_free(error: Raw);
    fn tenon_app_config_new(toml: *const c_char, folder: *const c_char, made: *mut Raw) -> Raw;
    fn tenon_app_config_apply_environment(config: Raw) -> Raw;
    fn tenon_app_config_free(config: Raw);
    fn tenon_app_runtime_new(config: Raw, made: *mut Raw) -> Raw;
    fn tenon_app_runtime_free(runtime: Raw);
    fn tenon_app_program_load(runtime: Raw, path: *const c_char, options: Raw, made: *mut Raw) -> Raw;
    fn tenon_app_program_free(program: Raw);
    fn tenon_app_program_run(
        program: Raw,
        input_names: *const *const c_char,
        inputs: *const Raw,
        input_count: usize,
        output_names: *const *const c_char,
        outputs: *mut Raw,
        output_count: usize,
        cancellation: Raw,
    ) -> Raw;
    fn tenon_app_tensor_new(
        dtype: i32,
        shape: *const i64,
        rank: usize,
        data: *const c_void,
        bytes: usize,
        made: *mut Raw,
    ) -> Raw;
    fn tenon_app_tensor_dtype(tensor: Raw) -> i32;
    fn tenon_app_tensor_data(tensor: Raw) -> *mut c_void;
    fn tenon_app_value_count(value: Raw) -> usize;
    fn tenon_app_value_free(value: Raw);
}

/// Takes what a function of the API has returned.
unsafe fn check(error: Raw) -> Result<()> {
    if error.is_null() {
        return Ok(());
    }
    let message = CStr::from_ptr(tenon_app_error_message(error))
        .to_string_lossy()
        .into_owned();
    tenon_app_error_free(error);
    Err(message.into())
}

struct Handle {
    raw: Raw,
    free: unsafe extern "C" fn(Raw),
}

impl Handle {
    /// `make` calls a function of the API with its `made` argument, and `free` is the function for that type.
    unsafe fn new(free: unsafe extern "C" fn(Raw), make: impl FnOnce(*mut Raw) -> Raw) -> Result<Self> {
        let mut raw = null_mut();
        check(make(&mut raw))?;
        Ok(Self { raw, free })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { (self.free)(self.raw) }
    }
}

pub struct Value(Handle);

impl Value {
    pub fn from_floats(shape: &[i64], elements: &[f32]) -> Result<Self> {
        let (data, bytes) = (elements.as_ptr().cast(), std::mem::size_of_val(elements));
        unsafe {
            Handle::new(tenon_app_value_free, |made| {
                tenon_app_tensor_new(FLOAT32, shape.as_ptr(), shape.len(), data, bytes, made)
            })
            .map(Self)
        }
    }

    /// None unless it is a float32 tensor in host memory.
    pub fn floats(&self) -> Option<&[f32]> {
        let raw = self.0.raw;
        unsafe {
            let data = tenon_app_tensor_data(raw);
            (tenon_app_tensor_dtype(raw) == FLOAT32 && !data.is_null())
                .then(|| std::slice::from_raw_parts(data.cast(), tenon_app_value_count(raw)))
        }
    }
}

pub struct Program(Handle);

// The header marks all of a program's functions as for any thread.
unsafe impl Send for Program {}
unsafe impl Sync for Program {}

impl Program {
    /// `config` is TOML, which the environment overrides.
    pub fn load(path: &str, config: &str) -> Result<Self> {
        let (path, toml) = (CString::new(path)?, CString::new(config)?);
        unsafe {
            let config = Handle::new(tenon_app_config_free, |made| {
                tenon_app_config_new(toml.as_ptr(), null(), made)
            })?;
            check(tenon_app_config_apply_environment(config.raw))?;
            let runtime = Handle::new(tenon_app_runtime_free, |made| tenon_app_runtime_new(config.raw, made))?;
            Handle::new(tenon_app_program_free, |made| {
                tenon_app_program_load(runtime.raw, path.as_ptr(), null_mut(), made)
            })
            .map(Self)
        }
    }

    /// Computes one output, from inputs by position.
    pub fn run(&self, inputs: &[Value], output: &str) -> Result<Value> {
        let inputs: Vec<Raw> = inputs.iter().map(|input| input.0.raw).collect();
        let name = CString::new(output)?;
        unsafe {
            Handle::new(tenon_app_value_free, |result| {
                let (first, count) = (inputs.as_ptr(), inputs.len());
                tenon_app_program_run(self.0.raw, null(), first, count, &name.as_ptr(), result, 1, null_mut())
            })
            .map(Value)
        }
    }
}
