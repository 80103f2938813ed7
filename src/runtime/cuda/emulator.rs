//! Runs CUDA kernels without barriers on the host, so that tests need no GPU.
//!
//! Each kernel is compiled twice: by NVRTC, to show that it is valid CUDA, and by the host's C++
//! compiler, whose result runs the threads one after another.

use std::io::Write;
use std::process::Command;
use std::sync::{LazyLock, Once};

use libloading::Library;

use super::cache::Cache;
use super::compilers;
use super::nvrtc::Nvrtc;
use crate::runtime::driver::{Graph, Grid, Handle, Launcher, Node};
use crate::runtime::{Error, Result};

const SHIM: &str = include_str!("../../../kernels/emulator.h");

type Entry = unsafe extern "C" fn(u32, u32, *const u64);

static NVRTC: LazyLock<Result<Nvrtc, String>> = LazyLock::new(|| {
    compilers::candidates().next().unwrap_or_else(|| Err("NVRTC was not found".into()))
});

pub struct Emulator;

impl Launcher for Emulator {
    fn compile(&self, name: &str, source: &str) -> Result<Vec<u8>> {
        let executable = std::env::current_exe().expect("the test binary has a path");
        let cache = Cache::new(executable.with_file_name("kernel-cache"));
        match &*NVRTC {
            Ok(nvrtc) => {
                let key = format!("{}\n{source}", nvrtc.describe(90));
                cache.get_or_make(&key, || nvrtc.compile(name, source, 90))?;
            }
            Err(cause) if std::env::var_os("CI").is_some() => {
                return Err(Error::NoGpu(cause.clone()));
            }
            Err(cause) => {
                static SAID: Once = Once::new();
                let note = format!("skipped: compiling kernels for a GPU ({cause})\n");
                SAID.call_once(|| drop(std::io::stderr().write_all(note.as_bytes())));
            }
        }
        let source = format!("{SHIM}{source}\nEMULATE({name})\n");
        let folder = tempfile::tempdir().expect("a temporary folder");
        let [input, output] = ["kernel.cpp", "kernel.so"].map(|file| folder.path().join(file));
        cache.get_or_make(&source, || {
            std::fs::write(&input, &source).expect("the temporary folder is writable");
            // Only the multigrid's products run for longer than optimising them takes.
            let level = if name == "panel_product" { "-O3" } else { "-Og" };
            let mut compiler = Command::new("c++");
            compiler.args(["-std=c++17", level, "-w", "-shared", "-fPIC", "-ffp-contract=off"]);
            compiler.args(["-fno-strict-aliasing", "-march=native", "-o"]).args([&output, &input]);
            let run = compiler.output().expect("the tests need a C++ compiler");
            let log = String::from_utf8_lossy(&run.stderr).into();
            std::fs::read(&output).map_err(|_| Error::Compile { name: name.into(), log })
        })
    }

    fn load(&self, _: &str, image: &[u8]) -> Result<Handle> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let output = folder.path().join("kernel.so");
        std::fs::write(&output, image).expect("the temporary folder is writable");
        // SAFETY: the library was just built with this entry point, and is never unloaded.
        let entry: Entry = unsafe {
            let library = Box::leak(Box::new(Library::new(&output).expect("the kernel loads")));
            *library.get("emulate").expect("the shim defines the entry point")
        };
        Ok(Handle(entry as usize))
    }

    fn graph(&self, nodes: &[Node]) -> Result<Box<dyn Graph>> {
        // As late as its edges allow, so that one that is missing shows.
        let mut order = Vec::new();
        while order.len() < nodes.len() {
            let is_ready = |node: &usize| {
                !order.contains(node)
                    && nodes[*node].after.iter().all(|before| order.contains(before))
            };
            order.push((0..nodes.len()).rfind(is_ready).expect("edges lead backwards"));
        }
        let launch =
            |node: usize| (nodes[node].kernel, nodes[node].grid, nodes[node].arguments.to_vec());
        Ok(Box::new(Launches(order.into_iter().map(launch).collect())))
    }

    unsafe fn launch(
        &self,
        _: Handle,
        kernel: Handle,
        grid: Grid,
        arguments: &[u64],
    ) -> Result<()> {
        // SAFETY: `load` made the handle from an entry point; the caller vouches for the rest.
        unsafe {
            let entry = std::mem::transmute::<usize, Entry>(kernel.0);
            entry(grid.blocks as u32, grid.threads as u32, arguments.as_ptr());
        }
        Ok(())
    }

    fn remember(&self, _: &str, measure: &mut dyn FnMut() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        measure()
    }

    fn multiprocessors(&self) -> usize {
        2
    }
}

struct Launches(Vec<(Handle, Grid, Vec<u64>)>);

impl Graph for Launches {
    unsafe fn launch(&self, stream: Handle) -> Result<()> {
        // SAFETY: the caller vouches for each launch.
        self.0.iter().try_for_each(|(kernel, grid, words)| unsafe {
            Emulator.launch(stream, *kernel, *grid, words)
        })
    }
}
