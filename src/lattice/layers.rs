//! Putting fields together as the layers of one, and taking them out again.

use super::Field;
use crate::runtime::Result;

impl Field {
    /// The field whose layers are these fields, which are of one kind and on one parity.
    pub fn stacked(layers: &[Self]) -> Result<Self> {
        let kind = |field: &Self| (field.sites(), field.layout(), field.layers());
        let mut stack = layers[0].zeros_like().with_layers(layers.len());
        let stream = layers[0].lattice().stream();
        let bytes = layers[0].layer_bytes();
        let expected = (stack.sites(), stack.layout(), 1);
        let to = stack.buffer_mut().device_overwrite(stream)?;
        for (n, layer) in layers.iter().enumerate() {
            assert!(kind(layer) == expected, "the layers of a field are of one kind");
            let from = layer.buffer().device(stream)?;
            // SAFETY: both are open, and the stack has these bytes for each layer.
            unsafe { stream.copy(to.address() + n * bytes, from.address(), bytes)? };
        }
        drop(to);
        Ok(stack)
    }

    /// A copy of one layer.
    pub fn layer(&self, number: usize) -> Result<Self> {
        assert!(number < self.layers(), "the field has no layer {number}");
        let mut layer = self.zeros_like().with_layers(1);
        let stream = self.lattice().stream();
        let bytes = self.layer_bytes();
        let from = self.buffer().device(stream)?;
        let to = layer.buffer_mut().device_overwrite(stream)?;
        // SAFETY: both are open, and have these bytes there.
        unsafe { stream.copy(to.address(), from.address() + number * bytes, bytes)? };
        drop(to);
        Ok(layer)
    }
}
