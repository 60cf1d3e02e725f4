//! Serves steps from the cache, and shares the others with links that run at the same time.

use offlink_plan::StepId;
use rayon::prelude::*;

use super::{Dispatcher, State};
use crate::cache::Claim;
use crate::error::Error;
use crate::schedule::goals::Cause;
use crate::schedule::progress::Stage;

/// What comes of trying to take a step on.
pub(super) enum Claimed {
    /// This link runs it. A step without a key has no claim.
    Ours(Option<Claim>),
    /// Another link is running it, or has.
    Theirs,
}

impl Dispatcher<'_> {
    /// Serves ready steps from the cache, and those that this makes ready, and queues the rest.
    pub(super) fn look_up_ready(&mut self) -> Result<(), Error> {
        while !self.ready.is_empty() {
            let _span = tracing::info_span!("look up").entered();
            let mut ready = Vec::new();
            for id in std::mem::take(&mut self.ready) {
                if let Some(goal) = self.live_goal(id) {
                    ready.push((id, goal.takes_hits));
                }
            }
            let (worker, steps) = (&self.worker, self.steps);
            let look_up = |(id, takes_hits): (StepId, bool)| {
                let step = &steps[id];
                let key = worker.keys.as_ref().map(|keys| keys.of_step(step, &worker.files));
                let (key, bypass) = match key.transpose() {
                    Ok(key) => (key, None),
                    Err(bypass) => (None, Some(bypass)),
                };
                let hit =
                    if takes_hits { worker.take_from_cache(step, key.as_ref()) } else { None };
                (id, key, bypass, hit)
            };
            let results: Vec<_> = ready.into_par_iter().map(look_up).collect();
            for (id, key, bypass, hit) in results {
                self.states[id].key = key;
                self.states[id].cause = bypass.map(|bypass| Cause::Uncached(bypass.to_string()));
                match hit {
                    Some(messages) => self.finish_hit(id, messages)?,
                    None => self.queue(id),
                }
            }
        }
        Ok(())
    }

    pub(super) fn claim(&mut self, id: StepId) -> Result<Claimed, Error> {
        let State { key: Some(key), watch, .. } = &mut self.states[id] else {
            return Ok(Claimed::Ours(None));
        };
        let Some(cache) = self.worker.run.cache else { return Ok(Claimed::Ours(None)) };
        let claim = cache.claim(&key.key, watch);
        // The other link may have finished at any moment up to here.
        if self.take_from_cache(id)? {
            return Ok(Claimed::Theirs);
        }
        if claim.is_none() {
            self.stages[id] = Stage::Elsewhere;
            self.elsewhere.push(id);
            return Ok(Claimed::Theirs);
        }
        Ok(Claimed::Ours(claim))
    }

    /// Finds out why steps have missed. That reads and writes several files, so their tools start first.
    pub(super) fn count_misses(&mut self, started: &[StepId]) {
        let Some(cache) = self.worker.run.cache else { return };
        let states = &self.states;
        let count = |&id: &StepId| {
            // A step that is tried again has been counted.
            let State { key: Some(key), cause: None, .. } = &states[id] else { return None };
            Some((id, cache.count_miss(&key.key)))
        };
        for (id, miss) in started.par_iter().filter_map(count).collect::<Vec<_>>() {
            self.states[id].cause = Some(Cause::Missed(miss));
        }
    }

    /// Returns whether the step's result was there.
    pub(super) fn take_from_cache(&mut self, id: StepId) -> Result<bool, Error> {
        if !self.live_goal(id).is_some_and(|goal| goal.takes_hits) {
            return Ok(false);
        }
        let key = self.states[id].key.as_ref();
        let Some(messages) = self.worker.take_from_cache(&self.steps[id], key) else {
            return Ok(false);
        };
        self.finish_hit(id, messages)?;
        Ok(true)
    }

    fn finish_hit(&mut self, id: StepId, messages: Vec<u8>) -> Result<(), Error> {
        self.states[id].is_hit = true;
        self.finish(id, messages)
    }
}
