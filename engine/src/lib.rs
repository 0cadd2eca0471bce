//! Standing SPARQL queries over windows of RDF events, with incremental OWL reasoning.
