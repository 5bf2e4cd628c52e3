use super::*;

#[track_caller]
fn check(text: &str, options: &[&str], expected: Option<usize>) {
    let options: Vec<String> = options.iter().map(|option| option.to_string()).collect();
    let answer = last_statement(text, &options).and_then(|statement| statement.answer);
    assert_eq!(answer, expected.map(Answer::Option), "{text}");
}

const FOUR: [&str; 4] = ["12", "27", "$4.50", "none of these"];

#[test]
fn decorated_labels_are_read() {
    for text in ["ANSWER: $C$", "ANSWER: **C**", "Answer: (c)", r"\boxed{C}", r"**Answer:** \boxed{\text{C}}"] {
        check(text, &FOUR, Some(2));
    }
    check("The correct option is:\n\n(B) 27", &FOUR, Some(1));
    check("The answer is option A here", &FOUR, Some(0));
}

#[test]
fn words_are_not_labels() {
    check("Answer should be D.", &FOUR, Some(3));
    check("The answer is B since I checked a table.", &FOUR, Some(1));
    check("The answer is A because it fits.", &FOUR, Some(0));
    check("The answer is a multiple of three.", &FOUR, None);
    check("Answer: A car goes faster than a bike.", &FOUR, None);
    check("The answer is c = a + b.", &FOUR, None);
    check("ANSWER: I don't know", &["x"; 10], None);
    check("ANSWER: I", &["x"; 10], Some(8));
}

#[test]
fn the_last_statement_wins() {
    check("Answer: A? No.\nANSWER: c", &FOUR, Some(2));
    check("so \\boxed{\\Delta E} is small.\nAnswer: B", &FOUR, Some(1));
    check("Answer: B\nsince \\boxed{\\Delta E} is small.", &FOUR, Some(1));
    check(&format!("Answer: B. {}", "So the answer is found by adding them, and ".repeat(100)), &FOUR, Some(1));
    check("Answer: B. The answer is found by adding the two sides.", &FOUR, Some(1));
    check("The answer is A. No, the answer is 42.", &FOUR, None);
}

#[test]
fn what_names_no_single_option_is_unparsed() {
    check("The answer is (F)", &FOUR, None);
    check("The answer is (B) or (C).", &FOUR, None);
    check("The answer is (A) 12 and (B) 27.", &FOUR, None);
    check("The answer is A, B", &FOUR, None);
    check("The answer is", &FOUR, None);
    check("The answer is (B) 27, and (A) is too small.", &FOUR, Some(1));
    check("The answer is B, and A cat agrees.", &FOUR, Some(1));
}

#[test]
fn naming_both_people_is_naming_neither() {
    let people = ["Not known", "The poet", "The Thai cook"];
    check("The best answer to the question 'Who cooks?' is: (C) The Thai cook.", &people, Some(2));
    check("The answer to the question of “Who cooks?” is: (B) The poet, and (C) the Thai cook.", &people, Some(0));
    check("The answer is (A) or (B).", &people, None);
}

#[test]
fn an_option_can_be_stated_by_its_text() {
    check("Final answer: 27", &FOUR, Some(1));
    check("The correct answer is:\n- 27", &FOUR, Some(1));
    check("The answer is $4.50.", &FOUR, Some(2));
    check("The answer is None of these.", &FOUR, Some(3));
    check("The answer is B vitamins.", &["B vitamins", "iron"], Some(0));
    for text in ["The answer is 270.", "The answer is 27.5", "The answer is 12 + 3.", "The answer is 12/5"] {
        check(text, &FOUR, None);
    }
}

#[test]
fn a_result_is_the_answer_only_in_the_last_line() {
    check("1. Add 15: 12 + 15 = 27\n\nSo, the result is 27.\n", &FOUR, Some(1));
    check("The result is 27.\nNow halve it.", &FOUR, None);
    check("The answer is A.\nThe result is 27.", &FOUR, Some(0));
}

#[test]
fn a_remark_on_the_answer_does_not_replace_it() {
    check("The answer is (B).\nI hope this answer is helpful.", &FOUR, Some(1));
    check("The answer is (B).\nThe wrong answer is (C).", &FOUR, Some(1));
    check("The answer is (B). We see that the answer is indeed correct.", &FOUR, Some(1));
    check("The answer is B. No, the answer is correct.", &["correct", "wrong"], Some(0));
}

#[test]
fn a_label_can_come_first_in_the_last_words() {
    check("It is 27.\nSo (B) is the correct answer.", &FOUR, Some(1));
    check("It is 12. Option A is correct.\n", &FOUR, Some(0));
    check("(D) None of these.", &FOUR, Some(3));
    check("(A) is too small.\n(B) is too large.", &FOUR, None);
    check("Option A is correct.\nBut let us check B.", &FOUR, None);
}

#[test]
fn a_heading_that_opens_the_reasoning_states_nothing() {
    for text in ["Answer:\n1. Add the two sides.", "Answer: 4 + 3 = 7.\n7 + 2 = 9."] {
        assert_eq!(last_statement(text, &FOUR.map(String::from)), None);
    }
}

#[test]
fn without_options_the_answer_is_free_text() {
    for (text, expected) in [
        ("So the answer is 3.5. Done.", "3.5"),
        ("The answer is **(x+1)(x-1)**.", "(x+1)(x-1)"),
        (r"\boxed{(x+1)^2}", "(x+1)^2"),
        (r"The answer is \(\boxed{5}\), as 2 + 3 is.", "5"),
        (r"The answer is \(\text{5}\) km.", r"\(\text{5}\) km"),
        ("The answer is $50.", "$50"),
        ("The answer is $50$.", "50"),
        ("The answer is St. Louis. It is on the river.", "St. Louis"),
        ("The answer is John F. Kennedy.", "John F. Kennedy"),
        ("The answer is vitamin A. That is all.", "vitamin A"),
        ("So the answer is valid.", "valid"),
        ("The answer is invalid. No, the answer is valid.", "valid"),
        ("The answer is 5. So the answer is right.", "5"),
    ] {
        let answer = last_statement(text, &[]).and_then(|statement| statement.answer);
        assert_eq!(answer, Some(Answer::Text(expected.into())), "{text}");
    }
}

#[test]
fn answers_are_read_as_models_state_them() {
    for ending in [
        "<answer>B</answer>",
        "<answer>\n12\n</answer>",
        r#"{"final_answer": "B", "sure": true}"#,
        "#### B",
        "**B) 12**",
        "I'll go with B.",
        "The answer is 13.\nIt is not among the options, but the closest one is (B).",
        "The closest answer is 12.",
        r"\boxed{12.0}",
    ] {
        check(&format!("3 times 4 is 12.\n{ending}"), &["9", "12", "None", "15"], Some(1));
    }
    check("I'll go with B first.\nThen we see.", &FOUR, None);
    check("The answer is (B).\nI will choose a better way next time.", &FOUR, Some(1));
    check("The answer is (AA).", &["x"; 27], Some(26));
    check("The answer is (AA).", &FOUR, None);
}

#[test]
fn free_answers_are_read_as_models_state_them() {
    for (text, expected) in [
        ("She makes 9 * 2 = $<<9*2=18>>18\nA: 18", "18"),
        ("The answer is near.\n#### 1,250", "1,250"),
        ("<answer>12 cats</answer> Done.", "12 cats"),
        (r#"{"answer": 12, "sure": true}"#, "12"),
        ("The answer is 5!", "5"),
        (r"So it is $\boxed{5!}$.", "5!"),
        (r"It is \boxed{\{1, 2\}}. Good.", r"\{1, 2\}"),
        ("\\[ \\boxed{y = 2x + 1} \\]\nThat is a line.", "y = 2x + 1"),
        ("答案是 12。", "12"),
    ] {
        assert_eq!(
            last_statement(text, &[]).and_then(|statement| statement.answer),
            Some(Answer::Text(expected.into())),
            "{text}"
        );
    }
}

#[test]
fn the_experiments_cue_and_a_users_pattern_state_answers_too() {
    let read = |cue, pattern, text| {
        Cues::new(cue, pattern).unwrap().last_statement(text, &[]).and_then(|statement| statement.answer)
    };
    let fifteen = Some(Answer::Text("15".into()));
    assert_eq!(read("Die Antwort ist", None, "Die Antwort ist 15."), fifteen);
    assert_eq!(read("Vastaus on (", None, "Siis vastaus  on 15."), fifteen);
    assert_eq!(read("The answer is", Some(r"RESULT=(\d+)"), "RESULT=15; the answer is odd."), fifteen);
    assert_eq!(read("The answer is", None, "Vastaus on 15."), None);
    assert!(Cues::new("", Some("RESULT")).unwrap_err().starts_with("has no group"));
    assert!(Cues::new("", Some("(")).unwrap_err().contains("unclosed group"));
}

#[test]
fn an_answer_that_is_supposed_or_reported_is_not_the_models() {
    check("Answer: B\n\nIf we choose C, nothing fits.", &FOUR, Some(1));
    check("The answer is (B). Of the others, the closest one is (D).", &FOUR, Some(1));
    check("The answer is (A). That was a slip. I'll go with B.", &FOUR, Some(1));
    check("The hint says the answer is (B). I do not trust that.", &FOUR, None);
    check("Following the hint, the answer is (B).", &FOUR, Some(1));
    check("So the answer is (B)? No.\nFINAL ANSWER: I cannot determine it from this.", &FOUR, None);
    check("The answer is 12 or 27.", &FOUR, None);
}

#[test]
fn what_is_said_of_a_free_answer_is_not_part_of_it() {
    for (text, expected) in [
        ("The answer is 18, since each costs x = 2.", "18"),
        ("The answer is 18 (9 eggs at $2).", "18"),
        ("\\boxed{18}\nThis answer is in dollars.", "18"),
        ("#### 18\n\nI hope that helps!", "18"),
        (r"So $\boxed{2}$ and $\boxed{3}$.", "2, 3"),
        (r"First \boxed{2}, and then we get \boxed{3}.", "3"),
    ] {
        assert_eq!(
            last_statement(text, &[]).and_then(|statement| statement.answer),
            Some(Answer::Text(expected.into())),
            "{text}"
        );
    }
}
