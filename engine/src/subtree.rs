//! Stream hierarchies: `plant/*` stands for every stream whose name starts with `plant/`.

/// If a name is that of a subtree, what the names of its streams start with.
pub fn subtree_prefix(name: &str) -> Option<&str> {
    name.strip_suffix('*').filter(|prefix| prefix.ends_with('/'))
}

/// The names of the subtrees that a stream is in.
pub(crate) fn subtrees_of(stream: &str) -> impl Iterator<Item = String> {
    let names = stream.match_indices('/').map(|(slash, _)| format!("{}*", &stream[..=slash]));
    names.filter(move |name| name != stream)
}
