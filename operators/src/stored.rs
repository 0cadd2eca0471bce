//! The static data as a query sees it. Its indexes are shared by all queries and workers.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;
use tripletide_model::{Graph, Term};

/// A graph that is changed only between ticks.
#[derive(Clone, Debug, Default)]
pub struct SharedGraph(Arc<RwLock<Graph>>);

impl SharedGraph {
    /// Tells it from the other graphs that are alive.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Whether there is another handle to it.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Borrows the graph.
    pub fn read(&self) -> RwLockReadGuard<'_, Graph> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Borrows the graph to change it.
    pub fn write(&self) -> RwLockWriteGuard<'_, Graph> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Graph> for SharedGraph {
    fn from(graph: Graph) -> Self {
        Self(Arc::new(RwLock::new(graph)))
    }
}

/// A query's default graph and named graphs.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The default graph.
    pub default: SharedGraph,
    /// The named graphs.
    pub named: HashMap<Term, SharedGraph>,
}

impl Stored {
    /// Visits the default graph, or else each named graph that has the given name, if any.
    #[inline]
    pub(crate) fn each_graph(&self, named: Option<Option<&Term>>, mut visit: impl FnMut(&Term, &Graph)) {
        match named {
            None => visit(&Term::UNBOUND, &self.default.read()),
            Some(Some(name)) => self.named.get(name).into_iter().for_each(|graph| visit(name, &graph.read())),
            Some(None) => self.named.iter().for_each(|(name, graph)| visit(name, &graph.read())),
        }
    }
}
