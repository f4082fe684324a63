"""What the verbs have in common. Like them, it imports its work only when it runs."""
