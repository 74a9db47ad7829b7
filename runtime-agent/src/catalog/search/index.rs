//! BM25F: a term's frequencies in the fields are weighted, scaled by each field's length, and summed before they saturate.
//!
//! How rare a term is, and how long a field usually is, count only over the tools that the searcher may see.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::hint::black_box;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::meaning::{Query, Vector};
use super::terms;
use crate::catalog::tool::{Definition, Tool};

/// The usual constants of BM25.
const K1: f32 = 1.2;
const B: f32 = 0.75;
/// Name, title, tags, description and parameters: the fewer words a field has room for, the more each says.
const WEIGHTS: [f32; 5] = [2.0, 2.0, 1.5, 1.0, 0.75];
/// A common word only breaks ties, as between `turn_on` and `turn_off`.
const COMMON_WEIGHT: f32 = 0.1;
/// What the closest meaning adds, where the best match of words has 1.
const MEANING_WEIGHT: f32 = 1.0;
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
    /// Of each tool's fields.
    lengths: Vec<[f32; 5]>,
    /// Each tool's, once it is known. They lie together, since every search reads them all.
    vectors: Vec<OnceLock<Vector>>,
    /// For each term, the tools that have it, and how often in each field.
    postings: HashMap<Box<str>, Vec<(u32, [u16; 5])>>,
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
pub(super) fn describe<'a>(schema: &'a Value, texts: &mut Vec<&'a str>) {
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
        let mut postings = HashMap::<&str, Vec<_>>::new();
        for (document, number) in documents.iter().zip(0..) {
            for (term, counts) in document.terms.split(' ').zip(&document.counts) {
                postings.entry(term).or_default().push((number, *counts));
            }
        }
        Self {
            postings: postings.into_iter().map(|(term, holders)| (term.into(), holders)).collect(),
            lengths: documents.iter().map(|document| document.lengths.map(|length| length as f32)).collect(),
            vectors: tools.iter().map(|_| OnceLock::new()).collect(),
            tools,
        }
    }

    pub(super) fn tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    pub(super) fn vectors(&self) -> impl Iterator<Item = (&Arc<Tool>, &OnceLock<Vector>)> {
        self.tools.iter().zip(&self.vectors)
    }

    /// `meaning` is that of the query.
    pub(crate) fn search(
        &self,
        query: &str,
        meaning: Option<&Query>,
        limit: usize,
        visible: impl Fn(&Tool) -> bool,
    ) -> Vec<Arc<Tool>> {
        let query = query.trim();
        let query = query.char_indices().nth(LONGEST_QUERY).map_or(query, |(end, _)| &query[..end]);
        let shown = self.shown(visible);
        let mut scores = self.score_words(query, &shown);
        meaning.into_iter().for_each(|meaning| self.add_meaning(meaning, &shown, &mut scores));
        let named = self.tools.binary_search_by(|tool| tool.name().cmp(query.trim_matches(['`', '"', '\''])));
        named.into_iter().filter(|named| shown[*named]).for_each(|named| scores[named] = f32::INFINITY);

        // Positive floats order as their bits do.
        let matches = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
        let mut ranked: BinaryHeap<_> =
            matches.map(|(number, score)| (score.to_bits(), Reverse(number))).collect();
        std::iter::from_fn(|| ranked.pop())
            .take(limit)
            .map(|(_, number)| Arc::clone(&self.tools[number.0]))
            .collect()
    }

    /// Whether each tool is `visible`.
    fn shown(&self, visible: impl Fn(&Tool) -> bool) -> Vec<bool> {
        let mut shown = Vec::with_capacity(self.tools.len());
        for some in self.tools.chunks(64) {
            // Most of the time goes on fetching each tool from memory. In a loop this tight, those waits overlap.
            black_box(
                some.iter().map(|tool| tool.name().len() + tool.guards.allowed_roles.len()).sum::<usize>(),
            );
            shown.extend(some.iter().map(|tool| visible(tool)));
        }
        shown
    }

    fn score_words(&self, query: &str, shown: &[bool]) -> Vec<f32> {
        let mut wanted = Vec::new();
        terms::words(query, |word, _| wanted.push((terms::is_common(word), terms::stem(word))));
        wanted.sort_unstable();
        wanted.dedup();
        let has_topic = wanted.first().is_some_and(|(is_common, _)| !is_common);
        let count = shown.iter().filter(|is_shown| **is_shown).count() as f32;
        let slopes = self.usual_lengths(shown).map(|usual| B / usual);

        let mut scores = vec![0.0_f32; self.tools.len()];
        for (is_common, term) in &wanted {
            let holders = self.postings.get(term.as_str()).into_iter().flatten();
            let holders = holders.filter(|(number, _)| shown[*number as usize]);
            let held = holders.clone().count() as f32;
            let rarity = ((count - held + 0.5) / (held + 0.5)).ln_1p();
            let weight = if *is_common { rarity * COMMON_WEIGHT } else { rarity };
            for (number, counts) in holders {
                let (score, lengths) = (&mut scores[*number as usize], &self.lengths[*number as usize]);
                // The common words come last, and match no tool by themselves.
                if *is_common && has_topic && *score == 0.0 {
                    continue;
                }
                let scaled = |field: usize| {
                    WEIGHTS[field] * f32::from(counts[field]) / (1.0 - B + lengths[field] * slopes[field])
                };
                let frequency: f32 = (0..5).map(scaled).sum();
                *score += weight * frequency / (K1 + frequency);
            }
        }
        scores
    }

    /// Over the tools that have the field, or a title would count for nothing where most have none.
    fn usual_lengths(&self, shown: &[bool]) -> [f32; 5] {
        let (mut sums, mut counts) = ([0.0_f32; 5], [0.0_f32; 5]);
        for (lengths, _) in self.lengths.iter().zip(shown).filter(|(_, is_shown)| **is_shown) {
            for field in 0..5 {
                sums[field] += lengths[field];
                counts[field] += lengths[field].min(1.0);
            }
        }
        std::array::from_fn(|field| (sums[field] / counts[field].max(1.0)).max(1.0))
    }

    /// Models differ in how alike they find unrelated texts, so a likeness counts from the average one up to the best. A tool
    /// that has no vector yet is an average one.
    fn add_meaning(&self, meaning: &Query, shown: &[bool], scores: &mut [f32]) {
        let likeness = |(vector, is_shown): (&OnceLock<Vector>, &bool)| {
            vector.get().filter(|_| *is_shown)?.likeness(meaning)
        };
        let likenesses: Vec<_> = self.vectors.iter().zip(shown).map(likeness).collect();
        let known = || likenesses.iter().flatten().copied();
        let average = known().sum::<f32>() / known().count().max(1) as f32;
        let spread = (known().fold(average, f32::max) - average).max(f32::EPSILON);
        let best = scores.iter().copied().fold(f32::EPSILON, f32::max);
        for (score, likeness) in scores.iter_mut().zip(&likenesses) {
            let closeness = likeness.map_or(0.0, |likeness| (likeness - average) / spread);
            *score = *score / best + MEANING_WEIGHT * closeness.max(0.0);
        }
    }
}
