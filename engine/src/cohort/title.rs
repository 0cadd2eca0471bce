//! A query's heading, of which the members of a family keep only their own names.

use std::sync::Arc;

use tripletide_model::Heading;

#[derive(Clone)]
pub(crate) struct Title {
    heading: Arc<Heading>,
    /// If the heading is that of another query.
    name: Option<Box<str>>,
}

impl Title {
    pub(super) fn new(own: &Arc<Heading>, other: &Arc<Heading>) -> Self {
        let is_alike =
            (own.form, &own.variables, &own.prefixes) == (other.form, &other.variables, &other.prefixes);
        if is_alike && !Arc::ptr_eq(own, other) {
            Self { heading: Arc::clone(other), name: Some(own.query.as_str().into()) }
        } else {
            Self { heading: Arc::clone(own), name: None }
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.heading.query)
    }

    pub(crate) fn variables(&self) -> &[String] {
        &self.heading.variables
    }

    /// The whole heading, which it then keeps, since one report is likely to be followed by others.
    pub(super) fn heading(&mut self) -> Arc<Heading> {
        if let Some(name) = self.name.take() {
            self.heading = Arc::new(Heading { query: name.into(), ..Heading::clone(&self.heading) });
        }
        Arc::clone(&self.heading)
    }
}
