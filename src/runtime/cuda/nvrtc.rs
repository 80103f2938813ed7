//! NVRTC, which compiles CUDA at run time and needs no GPU.
//!
//! It is bound here rather than through cudarc, whose bindings for one CUDA version do not find the
//! library of another.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;

use crate::runtime::{Error, Result};

/// Contraction is off, so that a kernel fuses exactly where it says `fma`.
const OPTIONS: [&str; 3] = ["--std=c++17", "--fmad=false", "--device-as-default-execution-space"];

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

/// One library, which is never unloaded.
pub struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: (GetSize, GetBytes),
    image: (GetSize, GetBytes),
    version: [i32; 2],
    architectures: Vec<i32>,
    path: PathBuf,
    builtins: Option<PathBuf>,
}

impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor] = self.version;
        write!(f, "NVRTC {major}.{minor} at {}", self.path.display())
    }
}

impl Nvrtc {
    /// Loads the library at `path`. A bare name is looked up by the system's loader.
    pub fn load(path: &Path) -> Result<Self, String> {
        Self::bind(path).map_err(|error| match std::error::Error::source(&error) {
            Some(cause) => cause.to_string(),
            None => error.to_string(),
        })
    }

    fn bind(path: &Path) -> Result<Self, libloading::Error> {
        type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: the signatures are those of nvrtc.h, the list of architectures has the length
        // that the library asked for, and the library outlives the pointers into it.
        unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(path)?);
            let (mut major, mut minor, mut count) = (0, 0, 0);
            let version = *library.get::<Version>("nvrtcVersion")?;
            version(&mut major, &mut minor);
            let path = file_of(version as *const c_void).unwrap_or_else(|| path.into());
            library.get::<Query>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0; count as usize];
            library.get::<Query>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr());
            Ok(Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                image: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                version: [major, minor],
                architectures,
                builtins: load_builtins(&path, [major, minor]),
                path: path.canonicalize().unwrap_or(path),
            })
        }
    }

    pub fn version(&self) -> [i32; 2] {
        self.version
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Names the files that the compiler consists of.
    pub fn files(&self) -> String {
        format!("{:?} {:?}", self.path, self.builtins)
    }

    pub fn supports(&self, architecture: i32) -> bool {
        self.architectures.contains(&architecture)
    }

    /// All but the source that decides what [`Nvrtc::compile`] returns.
    pub fn describe(&self, architecture: i32) -> String {
        format!("NVRTC {:?} sm_{architecture} {OPTIONS:?}", self.version)
    }

    /// Machine code for one architecture, such as 90 for an H100.
    pub fn compile(&self, name: &str, source: &str, architecture: i32) -> Result<Vec<u8>> {
        let start = std::time::Instant::now();
        let text = |text: &str| CString::new(text).expect("kernel source holds no NUL");
        let mut options = OPTIONS.map(text).to_vec();
        options.push(text(&format!("--gpu-architecture=sm_{architecture}")));
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let file = text(&format!("{name}.cu"));
        let source = text(source);
        let failed = |log| Error::Compile { name: name.into(), log };
        let mut program = null_mut();
        // SAFETY: the strings outlive the program, and each result has the size that it asked for.
        let (status, log, image) = unsafe {
            if (self.create)(&mut program, source.as_ptr(), file.as_ptr(), 0, null(), null()) != 0 {
                return Err(failed("NVRTC could not start".into()));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let [log, image] = [self.log, self.image].map(|(get_size, get_bytes)| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    get_bytes(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (self.destroy)(&mut program);
            (status, log, image)
        };
        if status != 0 {
            return Err(failed(String::from_utf8_lossy(&log).trim_end_matches('\0').into()));
        }
        tracing::debug!("compiled the kernel {name} in {:.2?}", start.elapsed());
        Ok(image)
    }
}

/// The file of the loaded library that holds this address.
fn file_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and on success its name is a string of the loader's.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// Loads the second half of the library at `nvrtc`, and returns where it was found.
///
/// NVRTC opens it by its bare name, and version 13.0 does not look in its own folder. A library that
/// is already loaded answers to that name from anywhere.
fn load_builtins(nvrtc: &Path, [major, minor]: [i32; 2]) -> Option<PathBuf> {
    let name = format!("libnvrtc-builtins.so.{major}.{minor}");
    let behind_links = nvrtc.canonicalize().unwrap_or_else(|_| nvrtc.into());
    let places = [nvrtc.with_file_name(&name), behind_links.with_file_name(&name), name.into()];
    // SAFETY: this is the library that NVRTC would load itself.
    places.into_iter().find(|path| unsafe { Library::new(path) }.map(std::mem::forget).is_ok())
}
