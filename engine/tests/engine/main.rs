//! The library, through its public interface. One binary, because each links the whole engine.

mod aggregates;
mod dialects;
mod embedding;
mod files;
mod framing;
mod hub;
mod limits;
mod property;
mod reasoning;
mod records;
mod rules;
mod sequences;
mod support;
mod windows;
mod xml;
