"""What agents' tools do and whose words a message holds. Folding, recall and capsules all ask here."""
