//! Which column plays which part. Where the headings could be read in two ways, the user is asked.

use super::{
    brief,
    cell::Cell,
    grid::Grid,
    listed,
    names::{self, CONTEXT, GOLD, ID, LESSER_GOLD, LIST, Mark, OPTION, QUESTION, SOLUTION, key, marked},
    options,
};
use domain::{Result, error::nearest, experiment::custom_dataset::ColumnMapping};
use std::collections::BTreeMap;

/// A `solution` that is never longer than this is an answer, and not the reasoning for one.
const SHORT: usize = 30;

#[derive(Default)]
pub struct Columns {
    pub question: usize,
    pub context: Option<usize>,
    /// One that lists them, or one for each.
    pub options: Vec<usize>,
    /// It is among `options` if it holds the right one, or lists them with the right one marked.
    pub gold: Option<usize>,
    pub id: Option<usize>,
    pub solution: Option<usize>,
    /// Those that hold something and have no part.
    pub unused: Vec<usize>,
}

struct Finder<'a> {
    grid: &'a Grid,
    keys: Vec<String>,
    /// The columns that have no part yet.
    free: Vec<usize>,
}

/// Gives a column of their own to the fields of a nested question, and to any that a setting names by its path.
pub fn unnest(grid: &mut Grid, reading: &ColumnMapping) -> Result<()> {
    let mut column = 0;
    while let Some(heading) = grid.headings.get(column) {
        let has_stem = |cell: &Cell| cell.unfolded().field(&["stem"]).is_some();
        let is_nested = key(heading) == "question" && grid.filled(column).next().is_some_and(has_stem);
        if is_nested || names::named(reading).any(|name| names::is_within(name, heading)) {
            grid.unnest(column)?;
        }
        column += 1;
    }
    Ok(())
}

pub fn no_question(headings: &[String], reading: &ColumnMapping) -> String {
    match &reading.question {
        _ if headings.is_empty() => "it has no questions; check that it is the right file".into(),
        Some(name) => no_column("question", name, headings),
        None if headings.iter().any(|heading| super::names::is_question(heading, reading)) => {
            "its column of questions is empty; fill it in, or name another with `question = \"…\"`".into()
        }
        None => format!(
            "no column is known to hold the question (it has {}); name one with `question = \"…\"`, or add a header row",
            listed(headings)
        ),
    }
}

fn no_column(setting: &str, name: &str, headings: &[String]) -> String {
    let short: Vec<String> = headings.iter().map(|heading| brief(heading)).collect();
    let nearest = nearest(&brief(name), short.iter().map(String::as_str)).unwrap_or_default();
    format!(
        "`{setting}` names `{name}`, but there is no such column; the nearest is `{nearest}` (it has {})",
        listed(headings)
    )
}

impl Columns {
    /// `detected` gains each part as it is found, so that it is of use even if a later one is refused.
    pub fn find(grid: &Grid, reading: &ColumnMapping, detected: &mut ColumnMapping) -> Result<Self, String> {
        let keys = grid.headings.iter().map(|heading| key(heading)).collect();
        let mut finder = Finder { grid, keys, free: (0..grid.headings.len()).collect() };
        let heading =
            |column: Option<usize>| Some(column.map_or(String::new(), |column| grid.headings[column].clone()));
        // What is named comes first, so that nothing is detected in a column that was meant for another part.
        let question = finder.named("question", &reading.question)?;
        let context = finder.named("context", &reading.context)?;
        let gold = finder.named("gold", &reading.gold)?;
        let id = finder.named("id", &reading.id)?;
        let solution = finder.named("solution", &reading.solution)?;
        let options = reading.options.as_ref().map(|names| finder.named_options(names)).transpose()?;

        let question = question.unwrap_or_else(|| finder.first(QUESTION));
        let question = question.ok_or_else(|| no_question(&grid.headings, reading))?;
        detected.question = heading(Some(question));
        let id = id.unwrap_or_else(|| finder.first(ID));
        detected.id = heading(id);
        let context = context.map_or_else(|| finder.only("context", CONTEXT), Ok)?;
        detected.context = heading(context);
        let mut gold = gold.map_or_else(|| finder.gold(), Ok)?;
        let options = options.map_or_else(|| finder.options(gold), Ok)?;
        if let (None, &[list]) = (&reading.gold, &options[..]) {
            let is_marked =
                |cell: &Cell| options::in_cell(cell, &grid.headings[list]).is_ok_and(|own| own.marks.is_some());
            gold = gold.or(grid.filled(list).next().is_some_and(is_marked).then_some(list));
        }
        detected.gold = gold.map_or(reading.gold.clone(), |gold| heading(Some(gold)));
        if !options.is_empty() {
            detected.options = Some(options.iter().map(|&column| grid.headings[column].clone()).collect());
        }
        let solution = solution.unwrap_or_else(|| finder.first(SOLUTION));
        detected.solution = heading(solution);
        if gold == Some(question) || options.contains(&question) {
            return Err(format!("`{}` is named for two parts; give each its own column", grid.headings[question]));
        }
        let unused = finder.free.into_iter().filter(|&column| grid.filled(column).next().is_some()).collect();
        Ok(Self { question, context, options, gold, id, solution, unused })
    }
}

impl Finder<'_> {
    /// `None` if the setting is unset, and `Some(None)` if it says that there is no such column.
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
        let column = exact.or_else(|| headings.iter().position(|heading| names::is_named(heading, name)));
        Ok(self.take(column.ok_or_else(|| no_column(setting, name, headings))?))
    }

    fn take(&mut self, column: usize) -> usize {
        self.free.retain(|&free| free != column);
        column
    }

    /// The free columns that hold something and have such a key.
    fn all(&self, is_such: impl Fn(&str) -> bool) -> Vec<usize> {
        let is_found = |&column: &usize| is_such(&self.keys[column]) && self.grid.filled(column).next().is_some();
        self.free.iter().copied().filter(is_found).collect()
    }

    fn first(&mut self, known: &[&str]) -> Option<usize> {
        let column = known.iter().find_map(|known| self.all(|key| key == *known).first().copied())?;
        Some(self.take(column))
    }

    fn only(&mut self, setting: &str, known: &[&str]) -> Result<Option<usize>, String> {
        match self.all(|key| known.contains(&key))[..] {
            [] => Ok(None),
            [column] => Ok(Some(self.take(column))),
            ref several => Err(format!(
                "each of {} could be the {setting}; choose one, as in `{setting} = {:?}`",
                self.listed(several),
                self.grid.headings[several[0]]
            )),
        }
    }

    fn gold(&mut self) -> Result<Option<usize>, String> {
        // An empty `answer` still says where the gold would be, so that `label` is not taken for it.
        let blank = self.free.iter().copied().find(|&column| GOLD.contains(&&*self.keys[column]));
        if let Some(gold) = self.only("gold", GOLD)?.or(blank) {
            return Ok(Some(self.take(gold)));
        } else if let Some(gold) = self.only("gold", LESSER_GOLD)? {
            return Ok(Some(gold));
        }
        let is_answer = |cell: &Cell| cell.text().is_ok_and(|text| text.len() <= SHORT || text.contains("####"));
        let has_b = self.keys.iter().any(|key| key == "b");
        let mut last_resorts = self.all(|key| key == "solution" || key == "a" && !has_b).into_iter();
        let is_gold = |&column: &usize| self.keys[column] == "a" || self.grid.filled(column).all(is_answer);
        Ok(last_resorts.find(is_gold).map(|column| self.take(column)))
    }

    fn options(&mut self, gold: Option<usize>) -> Result<Vec<usize>, String> {
        let mut layouts: Vec<Vec<usize>> =
            self.all(|key| LIST.contains(&key)).into_iter().map(|list| vec![list]).collect();
        for ((stem, _), members) in families(self.free.iter().map(|&column| (column, &*self.keys[column]))) {
            // `x` and `y` are not options, but `B`, `C` and `D` have lost one.
            let is_known = OPTION.contains(&stem) && (!stem.is_empty() || members[0].0 <= 1);
            if is_known && members.len() > 1 {
                let columns: Vec<usize> = members.iter().map(|&(_, column)| column).collect();
                if !is_whole(&members, &self.keys[columns[0]]) {
                    return Err(self.ask(&columns, "look like options, but one is missing or out of sequence"));
                }
                layouts.push(columns);
            }
        }
        let mut wrong = self.all(names::is_wrong);
        wrong.sort_by_key(|&column| marked(&self.keys[column]).map(|(_, mark)| mark));
        if !wrong.is_empty() {
            let right = gold.ok_or_else(|| {
                format!(
                    "{} hold wrong options; name the column of the right one with `gold = \"…\"`",
                    self.listed(&wrong)
                )
            })?;
            layouts.push([right].into_iter().chain(wrong).collect());
        }
        if layouts.len() > 1 {
            return Err(self.ask(&layouts.concat(), "look like options, but not like one set of them"));
        }
        let options = layouts.pop().unwrap_or_default();
        self.free.retain(|column| !options.contains(column));
        let is_like = |key: &str| match marked(key).filter(|_| names::is_option(key)) {
            Some(("", Mark::Letter(index))) => index == options.len() && index > 1,
            Some((stem, _)) if !stem.is_empty() && (stem.len() > 3 || options.len() > 1) => true,
            _ => {
                let is_count = key.starts_with("num") || key.ends_with("count");
                !is_count && ["option", "choice", "distractor"].iter().any(|word| key.contains(word))
            }
        };
        // A heading that was mistyped leaves a column that has no part right after the options, and before the gold.
        let after =
            options.iter().max().map(|last| last + 1).filter(|&next| gold == Some(next + 1) && options.len() > 1);
        let is_mistyped = |&next: &usize| self.keys[next].chars().count() <= 2 && self.keys[next] != "n";
        let mut strays = self.all(is_like);
        strays.extend(
            after.filter(|next| self.all(|_| true).contains(next) && !strays.contains(next)).filter(is_mistyped),
        );
        if options.is_empty() || strays.is_empty() {
            return Ok(options);
        }
        Err(self.ask(&[options, strays].concat(), "look like options, but not like one set of them"))
    }

    fn ask(&self, columns: &[usize], problem: &str) -> String {
        format!("{} {problem}; name the options in order, with `options = [\"…\", \"…\"]`", self.listed(columns))
    }

    fn listed(&self, columns: &[usize]) -> String {
        listed(columns.iter().map(|&column| &self.grid.headings[column]))
    }
}

/// Columns that differ only in their marks, by stem and by whether the marks are letters. Each follows its mark.
pub fn families<'a>(keys: impl Iterator<Item = (usize, &'a str)>) -> BTreeMap<(&'a str, bool), Vec<(usize, usize)>> {
    let mut families = BTreeMap::<_, Vec<_>>::new();
    for (column, key) in keys {
        if let Some((stem, mark @ (Mark::Letter(place) | Mark::Number(place)))) = marked(key) {
            families.entry((stem, matches!(mark, Mark::Letter(_)))).or_default().push((place, column));
        }
    }
    // `options` and `ans` end in a letter by chance, and `n` beside `A` to `D` is a count.
    for ((_, is_lettered), members) in &mut families {
        members.sort_unstable();
        let far = (1..members.len()).find(|&index| *is_lettered && members[index].0 > members[index - 1].0 + 3);
        members.truncate(far.unwrap_or(members.len()));
    }
    families
}

/// Whether the marks run on from A, 0 or 1.
fn is_whole(members: &[(usize, usize)], first_key: &str) -> bool {
    let starts_well = matches!(marked(first_key), Some((_, Mark::Letter(0) | Mark::Number(0 | 1))));
    starts_well && members.windows(2).all(|pair| pair[1].0 - pair[0].0 == 1)
}
