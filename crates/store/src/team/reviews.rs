//! Reviews and their pins, the charts and traces that people have saved into a review. An edit names the version that
//! it was based on, and is refused if that version is outdated.

use super::comments::{edit_conflict, normalise_text};
use crate::{Store, db::sql::commit, format_time, from_json, new_id, to_json};
use domain::{
    Error, Result,
    api::{
        people::{Person, ShareTarget, validate_line},
        review::{Pin, PinContent, PinOrder, PinRequest, Review, ReviewSummary, TextEdit},
    },
};

const MAX_PINS: usize = 200;
const MAX_TITLE_CHARS: usize = 200;

impl Store {
    /// Every review, including deleted ones, newest first.
    pub async fn reviews(&self) -> Result<Vec<ReviewSummary>> {
        let query = sql!("SELECT id, title, author, created, is_deleted, version FROM reviews ORDER BY created DESC");
        let summary = |(id, title, author, created, is_deleted, version): (_, _, _, _, i64, _)| ReviewSummary {
            id,
            title,
            author,
            created: format_time(created),
            is_deleted: is_deleted == 1,
            version,
        };
        Ok(query.rows(&self.readers).await?.into_iter().map(summary).collect())
    }

    pub(crate) async fn review_summary(&self, id: &str) -> Result<ReviewSummary> {
        let review = self.reviews().await?.into_iter().find(|review| review.id == id && !review.is_deleted);
        review.ok_or_else(|| Error::NotFound(format!("there is no review `{id}`; the Reviews page lists them")))
    }

    pub async fn review(&self, id: &str) -> Result<Review> {
        let (heading, comments) =
            (self.review_summary(id).await?, self.comments(&ShareTarget::Review(id.into())).await?);
        let text = "SELECT id, title, note, address, author, created, version, exhibit FROM pins WHERE review = $1
            ORDER BY position, created";
        let pin = |(id, title, note, address, author, created, version, json): (_, _, _, _, _, _, _, String)| {
            Ok(Pin {
                id,
                title,
                note,
                address,
                author,
                created: format_time(created),
                version,
                exhibit: from_json(&json)?,
            })
        };
        let pins = sql!(text, id).rows(&self.readers).await?.into_iter().map(pin).collect::<Result<_>>()?;
        Ok(Review { heading, pins, comments })
    }

    pub async fn add_review(&self, title: &str, author: &Person) -> Result<ReviewSummary> {
        let (id, title) = (new_id()?, validate_line("the review a title", title, MAX_TITLE_CHARS)?);
        let text = "INSERT INTO reviews (id, title, author, created) VALUES ($1, $2, $3, $4)";
        sql!(text, id, title, author.name, self.now()).run(&self.writer).await?;
        self.review_summary(&id).await
    }

    pub async fn rename_review(&self, id: &str, TextEdit { text, version }: &TextEdit) -> Result<ReviewSummary> {
        self.review_summary(id).await?;
        let title = validate_line("the review a title", text, MAX_TITLE_CHARS)?;
        let update = "UPDATE reviews SET title = $3, version = version + 1 WHERE id = $1 AND version = $2";
        match sql!(update, id, version, title).run(&self.writer).await? {
            0 => Err(edit_conflict("this review")),
            _ => self.review_summary(id).await,
        }
    }

    /// Hides the review. Like a deleted run, it can be restored until the store is purged.
    pub async fn delete_review(&self, id: &str) -> Result<ReviewSummary> {
        let summary = ReviewSummary { is_deleted: true, ..self.review_summary(id).await? };
        sql!("UPDATE reviews SET is_deleted = 1 WHERE id = $1", id).run(&self.writer).await.map(|_| summary)
    }

    pub async fn restore_review(&self, id: &str) -> Result<ReviewSummary> {
        sql!("UPDATE reviews SET is_deleted = 0 WHERE id = $1", id).run(&self.writer).await?;
        self.review_summary(id).await
    }

    /// Adds a pin at the end of the review.
    pub async fn add_pin(
        &self,
        review: &str,
        author: &Person,
        request: &PinRequest,
        exhibit: PinContent,
    ) -> Result<Pin> {
        self.review_summary(review).await?;
        if sql!("SELECT COUNT(*) FROM pins WHERE review = $1", review).count(&self.readers).await? >= MAX_PINS {
            return Err(Error::Input(format!("a review holds {MAX_PINS} pins at most; start another")));
        }
        let (title, note) =
            (validate_line("the pin a title", &request.title, 2 * MAX_TITLE_CHARS)?, normalise_text(&request.note)?);
        let (id, address, author, now) = (new_id()?, request.address.clone(), author.name.clone(), self.now());
        let text = "INSERT INTO pins (id, review, position, title, note, address, author, created, exhibit)
            SELECT $1, $2, COALESCE(MAX(position), 0) + 1, $3, $4, $5, $6, $7, $8 FROM pins WHERE review = $2";
        sql!(text, id, review, title, note, address, author, now, to_json(&exhibit)?).run(&self.writer).await?;
        Ok(Pin { id, title, note, address, author, created: format_time(now), version: 0, exhibit })
    }

    pub(crate) async fn has_pin(&self, review: &str, pin: &str) -> Result<bool> {
        Ok(sql!("SELECT COUNT(*) FROM pins WHERE review = $1 AND id = $2", review, pin).count(&self.readers).await?
            == 1)
    }

    pub async fn edit_note(&self, review: &str, pin: &str, TextEdit { text, version }: &TextEdit) -> Result<()> {
        self.review_summary(review).await?;
        let update = "UPDATE pins SET note = $4, version = version + 1 WHERE review = $1 AND id = $2 AND version = $3";
        let changes = sql!(update, review, pin, version, normalise_text(text)?).run(&self.writer).await?;
        if changes == 0 { Err(edit_conflict("this pin")) } else { Ok(()) }
    }

    /// Removes a pin. Its comments stay in the review, and keep the pin's title as their subject.
    pub async fn remove_pin(&self, review: &str, pin: &str, version: i64) -> Result<()> {
        self.review_summary(review).await?;
        let mut transaction = self.begin().await?;
        let text = "UPDATE comments SET removed_pin = (SELECT title FROM pins WHERE review = $1 AND id = $2)
            WHERE subject = $3 AND pin = $2";
        sql!(text, review, pin, format!("review:{review}")).run(&mut transaction).await?;
        let remove = sql!("DELETE FROM pins WHERE review = $1 AND id = $2 AND version = $3", review, pin, version);
        if remove.run(&mut transaction).await? == 0 {
            Err(edit_conflict("this pin"))
        } else {
            commit(transaction).await
        }
    }

    /// Reorders a review's pins. Fails unless `pins` lists exactly the pins that the review has now.
    pub async fn reorder_pins(&self, review: &str, PinOrder { pins, version }: &PinOrder) -> Result<()> {
        self.review_summary(review).await?;
        let mut transaction = self.begin().await?;
        let bump = sql!("UPDATE reviews SET version = version + 1 WHERE id = $1 AND version = $2", review, version);
        let is_current = bump.run(&mut transaction).await? == 1;
        let mut known: Vec<String> =
            sql!("SELECT id FROM pins WHERE review = $1", review).values(&mut transaction).await?;
        let mut requested = pins.clone();
        [&mut known, &mut requested].into_iter().for_each(|ids| ids.sort());
        if !is_current || known != requested {
            return Err(edit_conflict("this review's pins"));
        }
        for (position, pin) in pins.iter().enumerate() {
            sql!("UPDATE pins SET position = $2 WHERE id = $1", pin, position).run(&mut transaction).await?;
        }
        commit(transaction).await
    }
}
