//! Decides which column holds the question, the options, the gold answer and so on. If the headings are ambiguous, the
//! error asks the user to choose.

use super::options;
use crate::custom::{
    grid::{Grid, cell::Cell},
    headings::{
        self, CONTEXT, FALLBACK_GOLD, GOLD, ID, LIST, OPTION, QUESTION, SOLUTION, Suffix, heading_key, split_suffix,
    },
    messages::{no_column, no_question, quoted_list},
};
use domain::{Result, experiment::custom_dataset::ColumnMapping};
use std::collections::BTreeMap;

/// A `solution` column can serve as the gold column if each value has at most this many bytes, or contains `####`.
const MAX_SHORT_ANSWER_BYTES: usize = 30;

/// The index in the grid of the column for each role.
#[derive(Default)]
pub struct Columns {
    pub question: usize,
    pub context: Option<usize>,
    /// Either one column that lists all the options, or one column for each option.
    pub options: Vec<usize>,
    /// The gold column is also in `options` if it holds the right option itself, or lists the options with the right
    /// one marked.
    pub gold: Option<usize>,
    pub id: Option<usize>,
    pub solution: Option<usize>,
    /// The columns that have values but no role.
    pub unused: Vec<usize>,
}

struct ColumnFinder<'a> {
    grid: &'a Grid,
    /// Each column's normalised heading.
    keys: Vec<String>,
    /// The columns that have no role yet.
    unassigned: Vec<usize>,
}

/// Expands nested objects into columns such as `question.stem`. This applies to a nested question, and to any column
/// that a setting names with a dotted path.
pub fn unnest(grid: &mut Grid, mapping: &ColumnMapping) -> Result<()> {
    let mut column = 0;
    while let Some(heading) = grid.headings.get(column) {
        let has_stem = |cell: &Cell| cell.parse_nested().field(&["stem"]).is_some();
        let is_nested = heading_key(heading) == "question" && grid.filled(column).next().is_some_and(has_stem);
        if is_nested || headings::named_columns(mapping).any(|name| headings::is_within(name, heading)) {
            grid.unnest(column)?;
        }
        column += 1;
    }
    Ok(())
}

impl Columns {
    /// Finds the column for each role (question, options, gold and so on). Each heading is written to `detected` as
    /// soon as it is found, so that the preview can show it even if the search for a later role fails.
    pub fn find(grid: &Grid, mapping: &ColumnMapping, detected: &mut ColumnMapping) -> Result<Self, String> {
        let keys = grid.headings.iter().map(|heading| heading_key(heading)).collect();
        let mut finder = ColumnFinder { grid, keys, unassigned: (0..grid.headings.len()).collect() };
        let heading =
            |column: Option<usize>| Some(column.map_or(String::new(), |column| grid.headings[column].clone()));
        // Take the columns that the user named first, so that none of them is detected for another role.
        let question = finder.named("question", &mapping.question)?;
        let context = finder.named("context", &mapping.context)?;
        let gold = finder.named("gold", &mapping.gold)?;
        let id = finder.named("id", &mapping.id)?;
        let solution = finder.named("solution", &mapping.solution)?;
        let options = mapping.options.as_ref().map(|names| finder.named_options(names)).transpose()?;

        let question = question.unwrap_or_else(|| finder.first(QUESTION));
        let question = question.ok_or_else(|| no_question(&grid.headings, mapping))?;
        detected.question = heading(Some(question));
        let id = id.unwrap_or_else(|| finder.first(ID));
        detected.id = heading(id);
        let context = context.map_or_else(|| finder.only("context", CONTEXT), Ok)?;
        detected.context = heading(context);
        let mut gold = gold.map_or_else(|| finder.gold(), Ok)?;
        let options = options.map_or_else(|| finder.options(gold), Ok)?;
        if let (None, &[list]) = (&mapping.gold, &options[..]) {
            let is_marked =
                |cell: &Cell| options::in_cell(cell, &grid.headings[list]).is_ok_and(|options| options.marks.is_some());
            gold = gold.or(grid.filled(list).next().is_some_and(is_marked).then_some(list));
        }
        detected.gold = gold.map_or(mapping.gold.clone(), |gold| heading(Some(gold)));
        if !options.is_empty() {
            detected.options = Some(options.iter().map(|&column| grid.headings[column].clone()).collect());
        }
        let solution = solution.unwrap_or_else(|| finder.first(SOLUTION));
        detected.solution = heading(solution);
        if gold == Some(question) || options.contains(&question) {
            return Err(format!("`{}` is named for two parts; give each its own column", grid.headings[question]));
        }
        let unused = finder.unassigned.into_iter().filter(|&column| grid.filled(column).next().is_some()).collect();
        Ok(Self { question, context, options, gold, id, solution, unused })
    }
}

impl ColumnFinder<'_> {
    /// Takes the column that a setting names. Returns `None` if the setting is unset, and `Some(None)` if it is empty,
    /// which means that the file has no such column.
    fn named(&mut self, setting: &str, name: &Option<String>) -> Result<Option<Option<usize>>, String> {
        let column = |name: &String| (!name.trim().is_empty()).then(|| self.column(setting, name)).transpose();
        name.as_ref().map(column).transpose()
    }

    fn named_options(&mut self, names: &[String]) -> Result<Vec<usize>, String> {
        let columns = names.iter().map(|name| self.column("options", name)).collect::<Result<Vec<_>, _>>()?;
        match (1..columns.len()).find(|&index| columns[..index].contains(&columns[index])) {
            Some(twice) => Err(format!("`options` names `{}` twice; remove one", names[twice])),
            None => Ok(columns),
        }
    }

    fn column(&mut self, setting: &str, name: &str) -> Result<usize, String> {
        let headings = &self.grid.headings;
        let exact = headings.iter().position(|heading| heading.to_lowercase() == name.trim().to_lowercase());
        let column = exact.or_else(|| headings.iter().position(|heading| headings::is_named(heading, name)));
        Ok(self.take(column.ok_or_else(|| no_column(setting, name, headings))?))
    }

    fn take(&mut self, column: usize) -> usize {
        self.unassigned.retain(|&unassigned| unassigned != column);
        column
    }

    /// The unassigned, non-empty columns whose normalised heading satisfies `predicate`.
    fn all(&self, predicate: impl Fn(&str) -> bool) -> Vec<usize> {
        let is_match = |&column: &usize| predicate(&self.keys[column]) && self.grid.filled(column).next().is_some();
        self.unassigned.iter().copied().filter(is_match).collect()
    }

    /// Takes the column whose heading comes earliest in `known`.
    fn first(&mut self, known: &[&str]) -> Option<usize> {
        let column = known.iter().find_map(|known| self.all(|key| key == *known).first().copied())?;
        Some(self.take(column))
    }

    /// Takes the column whose heading is in `known`, and fails if there are several.
    fn only(&mut self, setting: &str, known: &[&str]) -> Result<Option<usize>, String> {
        match self.all(|key| known.contains(&key))[..] {
            [] => Ok(None),
            [column] => Ok(Some(self.take(column))),
            ref several => Err(format!(
                "each of {} could be the {setting}; choose one, as in `{setting} = {:?}`",
                self.quoted_headings(several),
                self.grid.headings[several[0]]
            )),
        }
    }

    fn gold(&mut self) -> Result<Option<usize>, String> {
        // An empty `answer` column still counts as the gold column. Otherwise a `label` column would be taken as gold.
        let blank = self.unassigned.iter().copied().find(|&column| GOLD.contains(&&*self.keys[column]));
        if let Some(gold) = self.only("gold", GOLD)?.or(blank) {
            return Ok(Some(self.take(gold)));
        } else if let Some(gold) = self.only("gold", FALLBACK_GOLD)? {
            return Ok(Some(gold));
        }
        let is_answer =
            |cell: &Cell| cell.text().is_ok_and(|text| text.len() <= MAX_SHORT_ANSWER_BYTES || text.contains("####"));
        let has_b = self.keys.iter().any(|key| key == "b");
        let mut last_resorts = self.all(|key| key == "solution" || key == "a" && !has_b).into_iter();
        let is_gold = |&column: &usize| self.keys[column] == "a" || self.grid.filled(column).all(is_answer);
        Ok(last_resorts.find(is_gold).map(|column| self.take(column)))
    }

    fn options(&mut self, gold: Option<usize>) -> Result<Vec<usize>, String> {
        let mut layouts: Vec<Vec<usize>> =
            self.all(|key| LIST.contains(&key)).into_iter().map(|list| vec![list]).collect();
        for ((stem, _), members) in families(self.unassigned.iter().map(|&column| (column, &*self.keys[column]))) {
            // Headings that are only a letter or a number must start by `B` or 1. So `x` and `y` are not options, but
            // `B`, `C` and `D` are options with `A` missing.
            let is_known = OPTION.contains(&stem) && (!stem.is_empty() || members[0].0 <= 1);
            if is_known && members.len() > 1 {
                let columns: Vec<usize> = members.iter().map(|&(_, column)| column).collect();
                if !is_consecutive(&members, &self.keys[columns[0]]) {
                    return Err(
                        self.ambiguous_options(&columns, "look like options, but one is missing or out of sequence")
                    );
                }
                layouts.push(columns);
            }
        }
        let mut wrong = self.all(headings::is_wrong);
        wrong.sort_by_key(|&column| split_suffix(&self.keys[column]).map(|(_, suffix)| suffix));
        if !wrong.is_empty() {
            let right = gold.ok_or_else(|| {
                format!(
                    "{} hold wrong options; name the column of the right one with `gold = \"…\"`",
                    self.quoted_headings(&wrong)
                )
            })?;
            layouts.push([right].into_iter().chain(wrong).collect());
        }
        if layouts.len() > 1 {
            return Err(self.ambiguous_options(&layouts.concat(), "look like options, but not like one set of them"));
        }
        let options = layouts.pop().unwrap_or_default();
        self.unassigned.retain(|column| !options.contains(column));
        let looks_like_option = |key: &str| match split_suffix(key).filter(|_| headings::is_option(key)) {
            Some(("", Suffix::Letter(index))) => index == options.len() && index > 1,
            Some((stem, _)) if !stem.is_empty() && (stem.len() > 3 || options.len() > 1) => true,
            _ => {
                let is_count = key.starts_with("num") || key.ends_with("count");
                !is_count && ["option", "choice", "distractor"].iter().any(|word| key.contains(word))
            }
        };
        // A short, unassigned heading between the last option and the gold is probably a mistyped option.
        let after =
            options.iter().max().map(|last| last + 1).filter(|&next| gold == Some(next + 1) && options.len() > 1);
        let is_mistyped = |&next: &usize| self.keys[next].chars().count() <= 2 && self.keys[next] != "n";
        let mut lookalikes = self.all(looks_like_option);
        lookalikes.extend(
            after.filter(|next| self.all(|_| true).contains(next) && !lookalikes.contains(next)).filter(is_mistyped),
        );
        if options.is_empty() || lookalikes.is_empty() {
            return Ok(options);
        }
        Err(self.ambiguous_options(&[options, lookalikes].concat(), "look like options, but not like one set of them"))
    }

    fn ambiguous_options(&self, columns: &[usize], problem: &str) -> String {
        format!(
            "{} {problem}; name the options in order, with `options = [\"…\", \"…\"]`",
            self.quoted_headings(columns)
        )
    }

    fn quoted_headings(&self, columns: &[usize]) -> String {
        quoted_list(columns.iter().map(|&column| &self.grid.headings[column]))
    }
}

/// Groups the columns whose headings differ only in their suffix. A group's key is the stem and whether the suffixes
/// are letters. Its members are (suffix, column) pairs, in order of suffix.
pub fn families<'a>(keys: impl Iterator<Item = (usize, &'a str)>) -> BTreeMap<(&'a str, bool), Vec<(usize, usize)>> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (column, key) in keys {
        if let Some((stem, suffix @ (Suffix::Letter(position) | Suffix::Number(position)))) = split_suffix(key) {
            families.entry((stem, matches!(suffix, Suffix::Letter(_)))).or_default().push((position, column));
        }
    }
    // Cut each lettered group at the first jump of more than three letters in the alphabet. `options` and `ans` end in
    // a letter by chance, and a column `n` next to `A` to `D` is a count.
    for ((_, is_lettered), members) in &mut families {
        members.sort_unstable();
        let far = (1..members.len()).find(|&index| *is_lettered && members[index].0 > members[index - 1].0 + 3);
        members.truncate(far.unwrap_or(members.len()));
    }
    families
}

/// Whether the suffixes are consecutive and start from A, 0 or 1.
fn is_consecutive(members: &[(usize, usize)], first_key: &str) -> bool {
    let starts_well = matches!(split_suffix(first_key), Some((_, Suffix::Letter(0) | Suffix::Number(0 | 1))));
    starts_well && members.windows(2).all(|pair| pair[1].0 - pair[0].0 == 1)
}
