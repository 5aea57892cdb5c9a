//! An executable's kernels and variables.

use std::collections::btree_map::Entry;
use std::ffi::c_char;

use kfd_sys::aql::{KernelCodeProperties, KernelDescriptor};
use kfd_thunk::code::CodeObject;
use kfd_thunk::raw::Code;

use super::Executable;
use crate::abi::{Linkage, Status, SymbolInfo, SymbolKind, VariableAllocation, VariableSegment};
use crate::boundary::{
    Answer, Failure, Outcome, Ptr, lock, needed, refuse, unknown, until_refused,
};
use crate::handle::Tag;
use crate::runtime::Runtime;

/// A kernel's symbol is its descriptor's.
const KERNEL_SUFFIX: &str = ".kd";
/// The least that the standard allows, which AMD's runtime gives for every kernel.
const ARGUMENT_ALIGNMENT: u32 = 16;

pub(super) struct Symbol {
    name: String,
    agent: Option<u64>,
    pub address: u64,
    kind: Kind,
}

enum Kind {
    Kernel(KernelDescriptor),
    Variable {
        bytes: u64,
        is_constant: bool,
        segment: VariableSegment,
    },
}

impl Symbol {
    pub(super) fn defined(
        name: String,
        agent: Option<u64>,
        address: u64,
        is_constant: bool,
    ) -> Self {
        Self {
            name,
            agent,
            address,
            kind: Kind::Variable {
                bytes: 0,
                is_constant,
                segment: match is_constant {
                    true => VariableSegment::READONLY,
                    false => VariableSegment::GLOBAL,
                },
            },
        }
    }

    pub(super) fn all_of(object: &CodeObject<'_>, code: &Code, agent: u64) -> Outcome<Vec<Self>> {
        let symbol = |name, offset, kind| Self {
            name,
            agent: Some(agent),
            address: code.image().address() + offset,
            kind,
        };
        let mut all = Vec::from_iter(object.kernels().iter().map(|kernel| {
            let name = format!("{}{KERNEL_SUFFIX}", kernel.name);
            symbol(
                name,
                kernel.descriptor_offset,
                Kind::Kernel(kernel.descriptor),
            )
        }));
        for global in object.globals() {
            // A kernel in assembly may have no metadata.
            let mut descriptor = [KernelDescriptor::default()];
            let kind = match global.name.ends_with(KERNEL_SUFFIX)
                && global.bytes == size_of_val(&descriptor) as u64
            {
                true => (code
                    .original()
                    .read(global.offset as usize, &mut descriptor))
                .map(|()| Kind::Kernel(descriptor[0]))?,
                false => Kind::Variable {
                    bytes: global.bytes,
                    is_constant: global.is_constant,
                    segment: VariableSegment::GLOBAL,
                },
            };
            all.push(symbol(global.name.clone(), global.offset, kind));
        }
        Ok(all)
    }

    fn info(&self, attribute: SymbolInfo, answer: Answer) -> Outcome {
        use Kind::{Kernel, Variable};
        match (attribute, &self.kind) {
            (SymbolInfo::TYPE, Kernel(_)) => answer.is(SymbolKind::KERNEL),
            (SymbolInfo::TYPE, Variable { .. }) => answer.is(SymbolKind::VARIABLE),
            (SymbolInfo::NAME_LENGTH, _) => answer.is(self.name.len() as u32),
            (SymbolInfo::NAME, _) => answer.text(&self.name, self.name.len()),
            // Every symbol has the program's linkage, and so no module.
            (SymbolInfo::LINKAGE, _) => answer.is(Linkage::PROGRAM),
            (SymbolInfo::MODULE_NAME_LENGTH, _) => answer.is(0u32),
            (SymbolInfo::MODULE_NAME, _) => Ok(()),
            (SymbolInfo::IS_DEFINITION, _) => answer.is(true),
            (SymbolInfo::AGENT, _) => answer.is(self.agent.unwrap_or(0)),
            (SymbolInfo::KERNEL_OBJECT | SymbolInfo::VARIABLE_ADDRESS, _) => {
                answer.is(self.address)
            }
            (SymbolInfo::KERNEL_CALL_CONVENTION, _) => answer.is(0u32),
            (SymbolInfo::KERNEL_KERNARG_SEGMENT_SIZE, Kernel(it)) => answer.is(it.kernarg_size),
            (SymbolInfo::KERNEL_KERNARG_SEGMENT_ALIGNMENT, Kernel(_)) => {
                answer.is(ARGUMENT_ALIGNMENT)
            }
            (SymbolInfo::KERNEL_GROUP_SEGMENT_SIZE, Kernel(it)) => {
                answer.is(it.group_segment_fixed_size)
            }
            (SymbolInfo::KERNEL_PRIVATE_SEGMENT_SIZE, Kernel(it)) => {
                answer.is(it.private_segment_fixed_size)
            }
            (SymbolInfo::KERNEL_DYNAMIC_CALLSTACK, Kernel(it)) => answer
                .is((it.kernel_code_properties).contains(KernelCodeProperties::USES_DYNAMIC_STACK)),
            (SymbolInfo::VARIABLE_ALLOCATION, Variable { .. }) => answer.is(self
                .agent
                .map_or(VariableAllocation::PROGRAM, |_| VariableAllocation::AGENT)),
            (SymbolInfo::VARIABLE_SEGMENT, &Variable { segment, .. }) => answer.is(segment),
            (SymbolInfo::VARIABLE_ALIGNMENT, Variable { .. }) => {
                answer.is(1u32 << self.address.trailing_zeros().min(4))
            }
            (SymbolInfo::VARIABLE_SIZE, &Variable { bytes, .. }) => answer.is(bytes as u32),
            (SymbolInfo::VARIABLE_IS_CONST, &Variable { is_constant, .. }) => {
                answer.is(is_constant)
            }
            _ => unknown(attribute),
        }
    }
}

impl Executable {
    /// Returns whether its name was free. If not, the earlier symbol stays.
    pub(super) fn add(&mut self, symbol: Symbol) -> bool {
        let Entry::Vacant(entry) = self.names.entry((symbol.name.clone(), symbol.agent)) else {
            return false;
        };
        entry.insert(self.symbols.len());
        self.symbols.push(symbol);
        true
    }

    /// Adds a code object's symbols, unless one of them has the name of an earlier one.
    pub(super) fn add_all(&mut self, symbols: Vec<Symbol>) -> Outcome {
        let is_taken = |it: &&Symbol| self.names.contains_key(&(it.name.clone(), it.agent));
        if let Some(Symbol { name, .. }) = symbols.iter().find(is_taken) {
            refuse!(
                Status::VARIABLE_ALREADY_DEFINED,
                "the executable has a symbol {name:?} already"
            );
        }
        symbols.into_iter().for_each(|symbol| _ = self.add(symbol));
        Ok(())
    }

    /// The agent's own symbol, or else the whole program's, with its position.
    pub(super) fn find(&self, name: &str, agent: Option<u64>) -> Option<(usize, &Symbol)> {
        let position = |agent| self.names.get(&(name.to_owned(), agent));
        let &index = position(agent).or_else(|| position(None))?;
        Some((index, &self.symbols[index]))
    }
}

impl Runtime {
    pub(crate) fn symbol_by_name(
        &self,
        handle: u64,
        name: Ptr<c_char>,
        agent: Option<u64>,
        result: Ptr<u64>,
    ) -> Outcome {
        let (name, result) = (name.read_text()?, result.required()?);
        match lock(&self.programs).executable(handle)?.find(&name, agent) {
            Some((index, _)) => result.write(Tag::Symbol.within(handle, index)),
            // HIP looks for symbols that most code lacks.
            None => Err(Failure::answer(Status::INVALID_SYMBOL_NAME)),
        }
    }

    /// No symbol is in a module that has a name.
    pub(crate) fn symbol_in_module(
        &self,
        handle: u64,
        (module, name): (Ptr<c_char>, Ptr<c_char>),
        agent: u64,
        result: Ptr<u64>,
    ) -> Outcome {
        if module.optional().is_some() && module.read()? != 0 {
            return Err(Failure::answer(Status::INVALID_SYMBOL_NAME));
        }
        self.symbol_by_name(handle, name, Some(agent), result)
    }

    pub(crate) fn symbol_info(
        &self,
        handle: u64,
        attribute: SymbolInfo,
        answer: Answer,
    ) -> Outcome {
        answer.0.required()?;
        let programs = lock(&self.programs);
        let find = |(owner, index): (u64, usize)| {
            programs.executables.live.get(&owner)?.symbols.get(index)
        };
        let Some(symbol) = Tag::Symbol.split(handle, Tag::Executable).and_then(find) else {
            refuse!(
                Status::INVALID_EXECUTABLE_SYMBOL,
                "{handle:#x} is no symbol"
            );
        };
        symbol.info(attribute, answer)
    }

    /// The handles of the symbols whose agent is wanted.
    fn symbols(&self, handle: u64, is_wanted: impl Fn(Option<u64>) -> bool) -> Outcome<Vec<u64>> {
        let mut programs = lock(&self.programs);
        let symbols = programs.executable(handle)?.symbols.iter().enumerate();
        let wanted = symbols.filter(|(_, symbol)| is_wanted(symbol.agent));
        Ok(wanted
            .map(|(index, _)| Tag::Symbol.within(handle, index))
            .collect())
    }

    pub(crate) fn each_symbol(
        &self,
        handle: u64,
        only_programs: bool,
        visitor: Option<extern "C" fn(u64, u64, u64) -> Status>,
        data: u64,
    ) -> Outcome {
        let visitor = needed(visitor)?;
        let symbols = self.symbols(handle, |agent| !only_programs || agent.is_none())?;
        until_refused(
            symbols
                .into_iter()
                .map(|symbol| visitor(handle, symbol, data)),
        )
    }

    pub(crate) fn each_symbol_of(
        &self,
        handle: u64,
        agent: u64,
        visitor: Option<extern "C" fn(u64, u64, u64, u64) -> Status>,
        data: u64,
    ) -> Outcome {
        let visitor = needed(visitor)?;
        let symbols = self.symbols(handle, |owner| owner == Some(agent))?;
        self.agent(agent)?;
        until_refused(
            symbols
                .into_iter()
                .map(|symbol| visitor(handle, agent, symbol, data)),
        )
    }
}
