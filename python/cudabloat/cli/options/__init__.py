"""What the verbs have in common. Like them, it imports its work only when it runs.

Beside the function that adds some arguments stands a class that declares their types. A verb's
`Options` derives from those that it uses, and argparse fills it in.
"""
