//! Declares the functions of a C library that is loaded at run time.

macro_rules! functions {
    ($visibility:vis struct Functions { $($name:ident($($argument:ty),*) $(-> $result:ty)?;)+ }) => {
        #[allow(non_snake_case, reason = "the names are the library's")]
        $visibility struct Functions {
            $($visibility $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
        }

        impl Functions {
            /// # Safety
            /// The library must be the one that has these functions, and must stay loaded while the result is used.
            unsafe fn of(library: &libloading::Library) -> std::result::Result<Self, libloading::Error> {
                // SAFETY: these are the functions' types in its headers.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)+ }) }
            }
        }
    };
}

pub(super) use functions;
