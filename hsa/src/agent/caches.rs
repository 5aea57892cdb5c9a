//! An agent's data caches.

use kfd_sys::sysfs::CacheType;
use kfd_thunk::topology::{CpuCache, Topology};

use super::Agent;
use crate::abi::{CacheInfo, Status};
use crate::boundary::{Answer, Or, Outcome, Visitor, needed, refuse, unknown, visit};
use crate::handle::Tag;
use crate::runtime::Runtime;

pub(super) struct DataCache {
    pub level: u32,
    pub bytes: u32,
    pub line_bytes: u32,
}

impl Runtime {
    pub(super) fn data_caches(&self, agent: &Agent) -> Outcome<Vec<DataCache>> {
        let data = |kind: CacheType, level, bytes: u64, line_bytes| {
            let bytes = bytes.try_into().unwrap_or(u32::MAX);
            kind.contains(CacheType::DATA).then_some(DataCache {
                level,
                bytes,
                line_bytes,
            })
        };
        if agent.device.is_none() {
            let caches = CpuCache::read_all(&*self.files, agent.node.index);
            let caches = caches.or_status(Status::OUT_OF_RESOURCES)?.into_iter();
            return Ok(Vec::from_iter(caches.filter_map(|it| {
                data(it.kind, it.level, it.bytes, it.line_bytes)
            })));
        }
        let all = match self.caches.get() {
            Some(all) => all,
            None => {
                let topology = Topology::read(&*self.files).or_status(Status::OUT_OF_RESOURCES)?;
                self.caches.get_or_init(|| topology.caches)
            }
        };
        let own = all.iter().filter(|cache| cache.node == agent.node.index);
        Ok(Vec::from_iter(own.filter_map(|cache| {
            let line_bytes = cache.properties.get("cache_line_size").unwrap_or(0);
            data(cache.kind, cache.level, cache.bytes, line_bytes as u32)
        })))
    }

    pub(crate) fn each_cache(&self, agent: u64, visitor: Visitor, data: u64) -> Outcome {
        let count = self.data_caches(self.agent(agent)?)?.len();
        needed(visitor)?;
        visit(
            (0..count).map(|index| Tag::Cache.within(agent, index)),
            visitor,
            data,
        )
    }

    pub(crate) fn cache_info(&self, handle: u64, attribute: CacheInfo, answer: Answer) -> Outcome {
        let found = Tag::Cache
            .split(handle, Tag::Agent)
            .and_then(|(agent, index)| {
                let agent = self.find_agent(agent)?;
                Some((agent, self.data_caches(agent).ok()?.into_iter().nth(index)?))
            });
        let Some((agent, cache)) = found else {
            refuse!(Status::INVALID_CACHE, "{handle:#x} is no cache");
        };
        answer.0.required()?;
        let name = format!("{} L{}", self.name_of(agent), cache.level);
        match attribute {
            CacheInfo::NAME_LENGTH => answer.is(name.len() as u32),
            CacheInfo::NAME => answer.text(&name, name.len() + 1),
            CacheInfo::LEVEL => answer.is(cache.level as u8),
            CacheInfo::SIZE => answer.is(cache.bytes),
            _ => unknown(attribute),
        }
    }
}
