//! Finding libraries as the dynamic loader would, without running it. The check, `run` and `isa`
//! all search this way.

mod config;
mod elf;
mod lists;
mod search;
mod versions;

pub(crate) use config::matching;
pub(crate) use elf::{Needs, interpreter, map};
pub(crate) use lists::preloads;
pub(crate) use search::{Library, Loader, Needed, is_candidate, is_native, rpath_of};
pub(crate) use versions::{needed_versions, versions};
