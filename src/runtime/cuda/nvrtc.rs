//! NVRTC, which compiles CUDA at run time and needs no GPU.
//!
//! It is bound here rather than through cudarc, whose bindings for one CUDA version do not find the
//! library of another.

use std::ffi::{CString, OsString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

use crate::runtime::{Error, Result};

/// Contraction is off, so that a kernel fuses exactly where it says `fma`.
const OPTIONS: [&str; 3] = ["--std=c++17", "--fmad=false", "--device-as-default-execution-space"];

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Program, *mut u8) -> c_int;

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
    _library: Library,
}

impl Nvrtc {
    /// The library that `LATQCD_NVRTC` names, or else the system's.
    pub fn get() -> Result<&'static Self> {
        static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();
        NVRTC.get_or_init(Self::find).as_ref().map_err(|cause| Error::NoGpu(cause.clone()))
    }

    fn find() -> Result<Self, String> {
        if let Some(path) = std::env::var_os("LATQCD_NVRTC") {
            let failed =
                |cause| format!("LATQCD_NVRTC={} cannot be loaded: {cause}", path.display());
            return Self::bind(path.clone()).map_err(failed);
        }
        let names = ["libnvrtc.so", "libnvrtc.so.13", "libnvrtc.so.12"];
        let folders = ["", "/usr/local/cuda/lib64/"];
        let mut paths =
            folders.iter().flat_map(|folder| names.map(|name| format!("{folder}{name}")));
        paths.find_map(|path| Self::bind(path.into()).ok()).ok_or_else(|| {
            "NVRTC (libnvrtc.so.12 or .13) was not found; load your CUDA module, or set \
             LATQCD_NVRTC to the library's path"
                .into()
        })
    }

    fn bind(path: OsString) -> Result<Self, libloading::Error> {
        type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: the signatures are those of nvrtc.h, the list of architectures has the length
        // that the library asked for, and the library outlives the pointers into it.
        unsafe {
            let library = Library::new(path)?;
            let (mut major, mut minor, mut count) = (0, 0, 0);
            library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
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
                _library: library,
            })
        }
    }

    pub fn version(&self) -> [i32; 2] {
        self.version
    }

    pub fn check_supports(&self, architecture: i32) -> Result<()> {
        let [major, minor] = self.version;
        self.architectures.contains(&architecture).then_some(()).ok_or_else(|| {
            Error::NoGpu(format!("NVRTC {major}.{minor} cannot compile for sm_{architecture}"))
        })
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
        let (file, source) = (text(&format!("{name}.cu")), text(source));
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
