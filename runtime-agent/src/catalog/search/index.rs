//! BM25F: a term's frequencies in the fields are weighted, scaled by each field's length, and summed before they saturate.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::terms;
use crate::catalog::tool::{Definition, Tool};

/// The usual constants of BM25.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Name, title, tags, description and parameters: the fewer words a field has room for, the more each says.
const WEIGHTS: [f32; 5] = [2.0, 2.0, 1.5, 1.0, 0.75];
/// A common word only breaks ties, as between `turn_on` and `turn_off`.
const COMMON_WEIGHT: f32 = 0.1;
/// The characters of a query that are read.
const LONGEST_QUERY: usize = 2000;

/// A tool's terms, which are found once however often the index is built.
pub(crate) struct Document {
    /// The terms, each followed by a space.
    terms: String,
    /// How often each stands in each field.
    counts: Vec<[u16; 5]>,
    lengths: [u32; 5],
}

#[derive(Default)]
pub(crate) struct Index {
    /// The searchable tools, in order of name.
    tools: Vec<Arc<Tool>>,
    /// For each term, the tools that have it, and what it adds to their score.
    postings: HashMap<Box<str>, Vec<(u32, f32)>>,
}

impl Document {
    fn of(tool: &Definition, stems: &mut HashMap<String, String>) -> Self {
        let mut parameters = Vec::new();
        describe(tool.input_schema(), &mut parameters);
        let description = Some(tool.description.as_str()).filter(|it| *it != tool.name);
        let fields = [
            vec![tool.name.as_str()],
            Vec::from_iter(tool.title.as_deref()),
            tool.tags.iter().map(String::as_str).collect(),
            Vec::from_iter(description),
            parameters,
        ];
        let (mut counts, mut lengths) = (HashMap::<String, [u16; 5]>::new(), [0; 5]);
        for (field, texts) in fields.into_iter().enumerate() {
            let mut count = |word: &str, is_compound: bool| {
                let stem = stems
                    .get(word)
                    .cloned()
                    .unwrap_or_else(|| stems.entry(word.to_owned()).or_insert(terms::stem(word)).clone());
                let count = &mut counts.entry(stem).or_default()[field];
                *count = count.saturating_add(1);
                lengths[field] += u32::from(!is_compound && !terms::is_common(word));
            };
            texts.into_iter().for_each(|text| terms::words(text, &mut count));
        }
        Self {
            terms: counts.keys().flat_map(|term| [term, " "]).collect(),
            counts: counts.into_values().collect(),
            lengths,
        }
    }
}

/// The names, descriptions and allowed values in a schema, at any depth.
fn describe<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("description" | "title" | "const", Value::String(text)) => texts.push(text),
            ("enum", Value::Array(choices)) => texts.extend(choices.iter().filter_map(Value::as_str)),
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                texts.extend(named.keys().map(String::as_str));
                named.values().for_each(|inner| describe(inner, texts));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(each)) => {
                each.iter().for_each(|inner| describe(inner, texts))
            }
            ("items" | "additionalProperties", inner) => describe(inner, texts),
            _ => {}
        }
    }
}

impl Index {
    /// `tools` must be in order of name.
    pub(crate) fn new<'a>(tools: impl Iterator<Item = &'a Arc<Tool>>) -> Self {
        let (tools, mut stems): (Vec<_>, _) =
            (tools.filter(|tool| tool.definition.searchable).cloned().collect(), HashMap::new());
        let documents: Vec<_> = tools
            .iter()
            .map(|tool| tool.document.get_or_init(|| Document::of(&tool.definition, &mut stems)))
            .collect();
        // Over the tools that have the field, or a title would count for nothing where most have none.
        let averages: [f32; 5] = std::array::from_fn(|field| {
            let lengths =
                documents.iter().map(|document| document.lengths[field]).filter(|length| *length > 0);
            (lengths.clone().map(u64::from).sum::<u64>() as f32 / lengths.count().max(1) as f32).max(1.0)
        });
        let mut postings = HashMap::<&str, Vec<(u32, f32)>>::new();
        for (document, number) in documents.iter().zip(0..) {
            for (term, counts) in document.terms.split(' ').zip(&document.counts) {
                let scaled = |field: usize| {
                    WEIGHTS[field] * f32::from(counts[field])
                        / (1.0 - B + B * document.lengths[field] as f32 / averages[field])
                };
                let frequency: f32 = (0..5).map(scaled).sum();
                postings.entry(term).or_default().push((number, frequency / (K1 + frequency)));
            }
        }
        let weigh = |(term, holders): (&str, Vec<(u32, f32)>)| {
            let rarity =
                ((tools.len() as f32 - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln_1p();
            let weight = if terms::is_common(term) { rarity * COMMON_WEIGHT } else { rarity };
            (term.into(), holders.iter().map(|(number, share)| (*number, share * weight)).collect())
        };
        Self { postings: postings.into_iter().map(weigh).collect(), tools }
    }

    pub(super) fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    pub(crate) fn search(
        &self,
        query: &str,
        limit: usize,
        visible: impl Fn(&Tool) -> bool,
    ) -> Vec<Arc<Tool>> {
        let query = query.trim();
        let query = query.char_indices().nth(LONGEST_QUERY).map_or(query, |(end, _)| &query[..end]);
        let mut wanted = Vec::new();
        terms::words(query, |word, _| wanted.push((terms::is_common(word), terms::stem(word))));
        wanted.sort_unstable();
        wanted.dedup();
        let has_topic = wanted.first().is_some_and(|(is_common, _)| !is_common);

        let mut scores = vec![0.0_f32; self.tools.len()];
        for (is_common, term) in &wanted {
            for (number, share) in self.postings.get(term.as_str()).into_iter().flatten() {
                let score = &mut scores[*number as usize];
                // The common words come last, and match no tool by themselves.
                if !(*is_common && has_topic && *score == 0.0) {
                    *score += share;
                }
            }
        }
        if let Ok(named) =
            self.tools.binary_search_by(|tool| tool.name().cmp(query.trim_matches(['`', '"', '\''])))
        {
            scores[named] = f32::INFINITY;
        }
        // Positive floats order as their bits do.
        let matches = scores
            .iter()
            .enumerate()
            .filter(|(_, score)| **score > 0.0)
            .map(|(number, score)| (score.to_bits(), std::cmp::Reverse(number)));
        let mut ranked: std::collections::BinaryHeap<_> = matches.collect();
        std::iter::from_fn(|| ranked.pop())
            .map(|(_, number)| &self.tools[number.0])
            .filter(|tool| visible(tool))
            .take(limit)
            .cloned()
            .collect()
    }
}
