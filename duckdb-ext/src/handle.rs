//! Lets a SQL value stand for a Rust object, so that one function can hand its work to the next.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::Int64Array;
use transom::Result;

use crate::bridge::ColumnType;
use crate::ffi::Vector;

static OBJECTS: Mutex<BTreeMap<i64, Arc<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());

/// Keeps an object where [`find`] can reach it. SQL holds only the id, so however a query ends, the
/// object goes when DuckDB drops the state that owns the handle.
pub struct Handle<T> {
    id: i64,
    object: Arc<T>,
}

impl<T: Any + Send + Sync> Handle<T> {
    pub fn new(object: T) -> Self {
        let (id, object) = (random_id(), Arc::new(object));
        lock(&OBJECTS).insert(id, object.clone());
        Self { id, object }
    }

    pub fn id(&self) -> i64 {
        self.id
    }

    /// Whether someone who found the object still holds it.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.object) > 2
    }

    /// Writes one struct: the id, then NULLs, whose types tell the binder what the object will give.
    pub fn write_reference(&self, result: Vector) -> Result<()> {
        for index in 1..result.child_count()? {
            result.child(index)?.set_null(0)?;
        }
        let id = result.child(0)?;
        ColumnType::new(id.logical_type()?)?.write(&Int64Array::from(vec![self.id]), id)
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        lock(&OBJECTS).remove(&self.id);
    }
}

/// The object with this id, while its handle lives.
pub fn find<T: Any + Send + Sync>(id: i64) -> Option<Arc<T>> {
    lock(&OBJECTS).get(&id).cloned()?.downcast().ok()
}

/// A number that no other connection or process will guess or repeat.
pub fn random_id() -> i64 {
    RandomState::new().hash_one(()) as i64
}

/// Locks a mutex. A panic fails only its own query, so poisoning is ignored.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
