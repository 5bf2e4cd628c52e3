use super::*;
use proptest::{prelude::*, test_runner::RngSeed};

fn steps(text: &str, rule: StepRule) -> Vec<&str> {
    let statement =
        crate::parse::answer::last_statement(text, &["7", "8"].map(String::from)).map(|statement| statement.span);
    split(text, rule, statement).into_iter().map(|span| &text[span]).collect()
}

/// Checks how a text is split. `marked` is the text with a `|` before and after each expected step.
#[track_caller]
fn check_by(rule: StepRule, marked: &str) {
    let expected: Vec<&str> = marked.split('|').skip(1).step_by(2).collect();
    assert_eq!(steps(&marked.replace('|', ""), rule), expected);
}

#[track_caller]
fn check(marked: &str) {
    check_by(StepRule::Sentences, marked);
}

#[test]
fn no_step_ends_inside_brackets_mathematics_code_or_a_quotation() {
    check("|We get (4 + 12) - (3 + 5) = 8.|");
    check("|It is odd (try 3. Then try 5).| |So stop.|");
    check("|It is (4 +\n12) - 3.| |Good.|");
    check("|So $x = 3. y$ holds.| |And \\(5! = a. b\\) too.|");
    check("|We have\n\\[\na = 1.\n\nb = 2.\n\\]|\n|Good.|");
    check("|Run this:\n```py\nx = 1. \n\ny = 2\n```|\n|It prints `a. b`.|");
    check("|The line \"He ran. She sat.\" has two verbs.| |He said \"go.\"| |They went.|");
    check("|(This is an aside.)| |Now add.|");
}

#[test]
fn an_unclosed_bracket_or_a_price_protects_nothing() {
    check("|Sad :( but true.| |Next.|\n|1) Add.|\n|2) Halve.|");
    check("|It costs $5.| |She has $8.| |So $3 is left.|");
    check("|It is $<<3*4=12>>12.| |He pays 2*$<<2*6=12>>12.|");
    check("|Take \\[ x.| |Then stop.|");
    check("|It is 5\" wide.| |That is 2\" more.|");
}

#[test]
fn a_list_is_split_into_sentences_like_any_text() {
    check("|Plan:\n1. Add.|\n|2. Halve.|\n\n|First we add.| |That gives 14.| |Half is 7.|");
    check("|1. It costs $3.50, i.e. half.| |Good.|\n|2) So $x = 0.5$.|");
    check("|- 4 + 3 = 7|\n|- 7 + 1 = 8|\n\n---\n");
}

#[test]
fn a_heading_or_a_lead_in_joins_what_follows() {
    check("|### Step 1: List them\nThere are two.| |Both are cats.|");
    check("|**Counting**\n\n**Step 1:** Count the cats.|\n|Step 2.\nStop.|");
    check("|1. **Find the sum:**\n   - It is 7.|\n   |- That is odd.|");
    check("|**Step 1: Count them.**\nThere are two.|");
    check("|**The total is 7.**|\n|It is odd.|");
}

#[test]
fn numbered_steps_are_a_setting() {
    let check = |marked| check_by(StepRule::Numbered, marked);
    check("|Here goes:\n1. Add. Carry.\n   1. Inner.|\n|2) Halve.|");
    check("|**Step 1:** List.\n1. Cats\n2. Dogs|\n|Step 2: Count.\n\nTwice.|");
    check("|I see.|\n|1. Add.|\n|2. Halve. Rest.|\n\n|First we add.| |That gives 14.|");
    check("|1. Only one number here.| |Two sentences.|");
}

#[test]
fn abbreviations_initials_and_factorials_end_no_sentence() {
    check("|Dr. Lee has 2.5 kg.| |That is approx. 5 lb. of rice.| |So it fits.|");
    check("|John F. Kennedy led the U.S. Navy on Jan. 5 at 3 p.m. sharp.| |It is option B.| |Ann agrees.|");
    check("|There are 5! = 120 ways.| |x is 3.| |7 is odd!| |Is it?| |no.|");
    check("|三乘四等于十二。||所以是偶数。|");
}

#[test]
fn the_statement_of_the_answer_is_no_step() {
    check("|4 + 3 = 7.|\nThe answer is 7.");
    check("|4 + 5 = 9.|\nThe answer is 9.");
    check("|We add them up.| So the answer is (A).");
    check("|We add them up.|\nAnswer: B. 8");
    check("|We add them up.|\nFinal answer:\n\n(B)");
    check("|1. Add.|\n|2. Check.|\n3. The answer is B.");
    check("The answer is B.\n|It is the larger.|");
    check("The answer is B.");
    check("|Add.|\n**Final Answer:**\nThe answer is B.\nHope that helps!");
    check("|Add.|\n### Step 2: Choose the best option\nIn conclusion, the best answer is B.");
    check("|Add.|\nThus, the number of cats is\n\\[\n\\boxed{7}\n\\]");
}

#[test]
fn what_comes_before_the_answer_in_its_sentence_is_a_step() {
    check("|4 + 3 = 7|, so the answer is (A).");
    check("|4 + 3 = 7| so the final answer is 7.");
    check("|Ann owns the cat| and so the answer is (B).");
    check("|Since 4 + 3 = 7|, there are $\\boxed{7}$ cats.");
    check("|There are $4 + 3 = \\boxed{7}$ cats.|");
    check("|4 + 3 = 7| (so the answer is A).");
    check("|四加三等于七|，所以答案是 A。");
}

#[test]
fn an_answer_that_is_reported_on_the_way_stays_in_its_step() {
    check("|The user says that the answer is (B).| |I doubt it.| |4 + 3 = 7.| |That is odd.| |It fits.|");
}

#[test]
fn given_steps_are_found_in_order() {
    let given = |steps: [&str; 2]| locate("Add. Add. Stop.", &steps.map(String::from));
    assert_eq!(given(["Add.", " Add. Stop."]), Ok(vec![0..4, 5..15]));
    assert_eq!(given(["Stop.", "Add."]), Err(2));
}

const SENTENCE: &str = "(We get|So|x is|12 is|Dr\\. Lee has|Then|\\$y\\$ is)\
    ( [a-z]{5,7}| [1-9][0-9]?| 2\\.5| \\$[1-9]| \\(4 \\+ 12\\)| \\(odd\\. Yes\\)| \\$a_1 = 3\\.5\\$| `a\\. b`| e\\.g\\. six|,| =){1,5}\
    ( cats[.!?]| 7\\.| \\(3 \\+ 5\\)\\.| \\$4\\.)";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), cases: 500, ..Default::default() })]

    #[test]
    fn a_list_lines_and_a_paragraph_give_the_same_steps(sentences in prop::collection::vec(SENTENCE, 1..8)) {
        for (marker, gap) in [("", " "), ("", "\n"), ("", "\n\n"), ("- ", "\n"), ("#. ", "\n"), ("#) ", "\n"), ("**Step #:** ", "\n")] {
            let marked = |(number, sentence): (usize, &String)| marker.replace('#', &number.to_string()) + sentence;
            let text = (1..).zip(&sentences).map(marked).collect::<Vec<_>>().join(gap);
            let bodies = steps(&text, StepRule::Sentences).into_iter().map(|step| &step[body_start(step)..]);
            prop_assert_eq!(&bodies.collect::<Vec<_>>(), &sentences);
        }
    }
}
