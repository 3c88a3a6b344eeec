//! Compiles `kernels/` to PTX with the machine's own NVRTC, for embedding.
//!
//! Each kernel is a module of its own. The driver compiles a whole module when it is
//! loaded, so a node pays only for the kernels that its cameras need.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::{env, ptr, thread};

use libloading::{Library, Symbol};

use crate::kernel::{Kernel, OTHER_FILES};

const NO_NVRTC: &str = "built without the CUDA back end because NVRTC was not found. For the GPU, install the CUDA \
    toolkit, then build again with NVRTC_LIBRARY=/path/to/libnvrtc.so";

/// An expression for the modules' PTX, or for why there is none.
pub fn compile() -> String {
    println!("cargo::rerun-if-changed=kernels");
    println!("cargo::rerun-if-env-changed=NVRTC_LIBRARY");
    println!("cargo::rerun-if-env-changed=CUDA_HOME");
    match Nvrtc::find() {
        Some(nvrtc) => {
            let nvrtc = &nvrtc;
            let modules: Vec<String> = thread::scope(|scope| {
                let modules = Kernel::all()
                    .map(|kernel| ("convert.cu", definitions(&kernel)))
                    .chain(OTHER_FILES.map(|file| (file, Vec::new())));
                let threads: Vec<_> =
                    modules.map(|(file, definitions)| scope.spawn(move || nvrtc.compile(file, &definitions))).collect();
                threads.into_iter().map(|thread| thread.join().expect("the kernel compiles")).collect()
            });
            format!("Ok(&{modules:?})")
        }
        // colcon runs cargo with --quiet, which hides a build script's warnings but not the compiler's.
        None => format!("{{ #[deprecated = {NO_NVRTC:?}] const NO_NVRTC: &str = {NO_NVRTC:?}; Err(NO_NVRTC) }}"),
    }
}

fn definitions(kernel: &Kernel) -> Vec<String> {
    let [source, filter, pixels_per_thread] = kernel.arguments();
    vec![
        format!("-DSOURCE={source}"),
        format!("-DFILTER={filter}"),
        format!("-DPIXELS_PER_THREAD={pixels_per_thread}"),
        format!("-DIS_LISTED={}", u8::from(kernel.is_listed)),
    ]
}

struct Nvrtc(Library);

type Program = *mut c_void;
type Texts = *const *const c_char;

impl Nvrtc {
    fn find() -> Option<Self> {
        // SAFETY: NVRTC's initialisers have no preconditions.
        let open = |path: &Path| unsafe { Library::new(path.as_os_str()) }.map(Self);
        if let Some(path) = env::var_os("NVRTC_LIBRARY") {
            return Some(open(path.as_ref()).unwrap_or_else(|error| panic!("NVRTC_LIBRARY={path:?}: {error}")));
        }
        let toolkit = PathBuf::from(env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into()));
        // Oldest first: a driver refuses PTX from a compiler newer than itself.
        let names = ["libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so"];
        let folders = [PathBuf::new(), toolkit.join("lib64")];
        names.iter().find_map(|name| folders.iter().find_map(|folder| open(&folder.join(name)).ok()))
    }

    /// # Safety
    /// `T` must be the function's type in nvrtc.h.
    unsafe fn function<T>(&self, name: &str) -> Symbol<'_, T> {
        // SAFETY: the caller gives the type that the header declares.
        unsafe { self.0.get(name) }.unwrap_or_else(|error| panic!("NVRTC 11.2 or newer is needed: {error}"))
    }

    /// Every newer GPU runs PTX for an older one. The kernels need 6.1, for its byte dot products.
    fn oldest_architecture(&self) -> c_int {
        type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
        let mut count = 0;
        // SAFETY: the types are nvrtc.h's, and the list has the length that NVRTC asked for.
        let architectures = unsafe {
            self.function::<Query>("nvrtcGetNumSupportedArchs")(&mut count);
            let mut architectures = vec![0; count as usize];
            self.function::<Query>("nvrtcGetSupportedArchs")(architectures.as_mut_ptr());
            architectures
        };
        architectures.into_iter().filter(|&number| number >= 61).min().expect("NVRTC supports some GPU")
    }

    fn compile(&self, file: &str, definitions: &[String]) -> String {
        type Create = unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Texts) -> c_int;
        let options = [
            format!("--gpu-architecture=compute_{}", self.oldest_architecture()),
            "--include-path=kernels".into(),
            "--std=c++17".into(),
            // The CPU rounds after every operation, and both must give the same bits.
            "--fmad=false".into(),
        ];
        let text = |text: &str| CString::new(text).expect("it holds no NUL");
        let options: Vec<_> = options.iter().chain(definitions).map(|option| text(option)).collect();
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (code, name, none) = (text(&format!("#include \"{file}\"")), c"kernel.cu", ptr::null());
        let mut program = ptr::null_mut();
        // SAFETY: the types are nvrtc.h's, and the strings outlive the calls.
        let status = unsafe {
            self.function::<Create>("nvrtcCreateProgram")(&mut program, code.as_ptr(), name.as_ptr(), 0, none, none);
            self.function::<Compile>("nvrtcCompileProgram")(program, options.len() as c_int, options.as_ptr())
        };
        assert_eq!(status, 0, "NVRTC failed on {file} {definitions:?}:\n{}", self.output(program, "ProgramLog"));
        let ptx = self.output(program, "PTX");
        // NVRTC declares some intrinsics that it does not define, and only a GPU's driver would notice.
        assert!(!ptx.contains(".extern"), "{file} {definitions:?} calls a function that does not exist");
        ptx
    }

    fn output(&self, program: Program, what: &str) -> String {
        type GetSize = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        let mut size = 1;
        // SAFETY: the types are nvrtc.h's, and the buffer has the size that NVRTC asked for.
        let bytes = unsafe {
            self.function::<GetSize>(&format!("nvrtcGet{what}Size"))(program, &mut size);
            let mut bytes = vec![0; size];
            self.function::<Get>(&format!("nvrtcGet{what}"))(program, bytes.as_mut_ptr());
            bytes
        };
        CStr::from_bytes_until_nul(&bytes).expect("NVRTC ends its text").to_string_lossy().into_owned()
    }
}
