//! `mock:NAME` counts its messages, for tests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Component, Functions};
use crate::compile::address::Address;
use crate::compile::compiler::Compiler;
use crate::run::pipeline::Built;
use crate::run::pipeline::plain;
use cameleer_runtime_agent::Evidence;

// A mock often stands in for an address that has values in it. They are counted under its first word.
pub(super) const COMPONENT: Component = Component {
    schemes: &["mock"],
    functions: |_| Functions::InToD,
    producer: Some(producer),
    ..Component::NONE
};

#[derive(Default)]
pub(crate) struct Mocks(Mutex<HashMap<String, Arc<AtomicU64>>>);

impl Mocks {
    pub(crate) fn count(&self, name: &str) -> Option<u64> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
            .map(|count| count.load(Ordering::Relaxed))
    }
}

fn producer(address: &mut Address, compiler: &mut Compiler) -> Built {
    address.options.take_rest();
    let name = compiler.faults.keep(address.name())?.split('/').next().unwrap_or_default().to_owned();
    let count = Arc::clone(
        compiler
            .program
            .shared::<Mocks>()
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(name)
            .or_default(),
    );
    plain(move |exchange| {
        count.fetch_add(1, Ordering::Relaxed);
        exchange.saw(Evidence::Done);
        Ok(())
    })
}
