"""The batched env behind the interfaces of other libraries. Each module needs only its own."""
