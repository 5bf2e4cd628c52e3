//! Comments and decisions, on a run or in a review.

use crate::{
    Store,
    db::sql::{Statement, commit},
    format_time,
    limits::check_comments,
    new_id,
};
use domain::{
    Error, Result,
    api::{
        people::{Person, ShareTarget, UserRole},
        review::{Comment, CommentBody, TextEdit},
    },
    trace::TraceId,
};

const MAX_TEXT_CHARS: usize = 20_000;

/// The value of the `subject` column for a run or a review.
pub(crate) fn target_key(target: &ShareTarget) -> String {
    match target {
        ShareTarget::Run(id) => format!("run:{id}"),
        ShareTarget::Review(id) => format!("review:{id}"),
    }
}

/// Trims a comment or a note and normalises its line endings. Fails if it is too long.
pub(crate) fn normalise_text(text: &str) -> Result<String> {
    match text.chars().count() {
        ..=MAX_TEXT_CHARS => Ok(text.trim().replace("\r\n", "\n")),
        length => {
            Err(Error::Input(format!("this has {length} characters, and the limit is {MAX_TEXT_CHARS}; shorten it")))
        }
    }
}

/// The error for an edit that was based on an outdated version of `what`.
pub(crate) fn edit_conflict(what: &str) -> Error {
    Error::Conflict(format!(
        "somebody has changed {what} since you saw it, so nothing was done; look at it, and try again"
    ))
}

fn comment_text(text: &str) -> Result<String> {
    Some(normalise_text(text)?)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| Error::Input("the comment is empty; type one".into()))
}

impl Store {
    /// The comments on a run or a review, oldest first.
    pub async fn comments(&self, target: &ShareTarget) -> Result<Vec<Comment>> {
        type Row = (
            String,
            Option<String>,
            Option<i64>,
            Option<String>,
            i64,
            String,
            String,
            String,
            i64,
            i64,
            Option<String>,
        );
        self.check_exists(target).await?;
        let text = "SELECT id, trace, step, pin, is_decision, text, author, person, created, version, removed_pin
            FROM comments WHERE subject = $1 ORDER BY created, id";
        let comment =
            |(id, trace, step, pin, is_decision, text, author, person, created, version, removed_pin): Row| {
                let remark = CommentBody {
                    text,
                    trace,
                    step: step.map(|step| step as usize),
                    pin,
                    is_decision: is_decision == 1,
                };
                Comment { id, remark, author, person, created: format_time(created), version, removed_pin }
            };
        Ok(sql!(text, target_key(target)).rows(&self.readers).await?.into_iter().map(comment).collect())
    }

    /// Adds a comment. Fails if the trace, step or pin that it points to does not exist.
    pub async fn add_comment(&self, target: &ShareTarget, author: &Person, remark: CommentBody) -> Result<Comment> {
        self.check_exists(target).await?;
        if remark.is_decision && author.role < UserRole::Editor {
            return Err(Error::Forbidden("only an editor can record a decision; add it as a comment".into()));
        }
        let exists = match (target, &remark) {
            (_, CommentBody { trace: None, step: None, pin: None, .. }) => true,
            (ShareTarget::Run(run), CommentBody { trace: Some(id), step, pin: None, .. }) => match TraceId::parse(id) {
                Some(trace_id) => {
                    let steps = self.trace(run, trace_id).await?.steps.len();
                    step.is_none_or(|step| (1..=steps).contains(&step))
                }
                None => false,
            },
            (ShareTarget::Review(id), CommentBody { trace: None, step: None, pin: Some(pin), .. }) => {
                self.has_pin(id, pin).await?
            }
            _ => false,
        };
        if !exists {
            return Err(Error::Input("there is no such trace, step or pin to comment on; reload the page".into()));
        }
        let (remark, created) = (CommentBody { text: comment_text(&remark.text)?, ..remark }, format_time(self.now()));
        let (person, author) = (author.id.clone(), author.name.clone());
        let comment = Comment { id: new_id()?, remark, author, person, created, version: 0, removed_pin: None };
        let mut transaction = self.begin().await?;
        insert(target, &comment).run(&mut transaction).await?;
        check_comments(&mut transaction, &target_key(target)).await?;
        commit(transaction).await.map(|()| comment)
    }

    pub async fn edit_comment(&self, target: &ShareTarget, id: &str, by: &Person, new: &TextEdit) -> Result<Comment> {
        let old = self.find_comment(target, id).await?;
        if old.person != by.id {
            return Err(Error::Forbidden(
                "only its author can change a comment; answer it with one of your own".into(),
            ));
        }
        let text =
            "UPDATE comments SET text = $4, version = version + 1 WHERE subject = $1 AND id = $2 AND version = $3";
        let (words, mut transaction) = (comment_text(&new.text)?, self.begin().await?);
        if sql!(text, target_key(target), id, new.version, words).run(&mut transaction).await? == 0 {
            return Err(edit_conflict("this comment"));
        } else if words.chars().count() > old.remark.text.chars().count() {
            check_comments(&mut transaction, &target_key(target)).await?;
        }
        commit(transaction).await?;
        self.find_comment(target, id).await
    }

    pub async fn remove_comment(&self, target: &ShareTarget, id: &str, by: &Person, version: i64) -> Result<Comment> {
        let comment = self.find_comment(target, id).await?;
        if comment.person != by.id && by.role < UserRole::Owner {
            return Err(Error::Forbidden("only its author or an owner can remove a comment; ask one of them".into()));
        }
        let remove = sql!(
            "DELETE FROM comments WHERE subject = $1 AND id = $2 AND version = $3",
            target_key(target),
            id,
            version
        );
        if remove.run(&self.writer).await? == 0 { Err(edit_conflict("this comment")) } else { Ok(comment) }
    }

    async fn find_comment(&self, target: &ShareTarget, id: &str) -> Result<Comment> {
        let comment = self.comments(target).await?.into_iter().find(|comment| comment.id == id);
        comment.ok_or_else(|| Error::NotFound("this comment has been removed; write it as a new one".into()))
    }

    /// Fails with `NotFound` if the run or review does not exist, or has been deleted.
    pub async fn check_exists(&self, target: &ShareTarget) -> Result<()> {
        match target {
            ShareTarget::Run(id) => self.run(id).await.map(drop),
            ShareTarget::Review(id) => self.review_summary(id).await.map(drop),
        }
    }
}

/// Inserts a comment, unless one with its id exists already.
pub(crate) fn insert(
    target: &ShareTarget,
    Comment { id, remark, author, person, created, version, .. }: &Comment,
) -> Statement {
    let text =
        "INSERT INTO comments (id, subject, trace, step, pin, is_decision, text, author, person, created, version)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING";
    let created = chrono::DateTime::parse_from_rfc3339(created).map_or(0, |time| time.timestamp_millis());
    let CommentBody { text: words, trace, step, pin, is_decision } = remark;
    sql!(text, id, target_key(target), trace, step, pin, is_decision, words, author, person, created, version)
}
