"""A client and its conversation, routed request by request with no I/O."""

import json
from dataclasses import dataclass, field, replace

from cortex.model.accounts import Prices
from cortex.model.conversation import Call, Conversation, Message, Result, Role, Text, plain_text
from cortex.model.prompt import Options, Prompt, Tool
from cortex.model.view import Edited, Note
from cortex.routing.route import ModelContext
from cortex.settings.tuning import Tuning
from gateway.engine.dry_run import DryRun

PRICED = ModelContext(prices=Prices(read=0.1, write=1.25))


def prose(label, lines=100):
    return "\n".join(f"line {line} of {label} holds some plain words" for line in range(lines))


def text_of_entry(entry):
    if isinstance(entry, Note):
        return entry.text
    edited = entry if isinstance(entry, Edited) else Edited(entry)
    return "\n".join(edited.texts.get(at, plain_text(part)) for at, part in enumerate(edited.message.parts))


@dataclass
class Talk:
    model: ModelContext = PRICED
    tuning: Tuning = field(default_factory=Tuning)
    tools: tuple = (Tool("read"),)
    options: Options = field(default_factory=Options)
    messages: list = field(default_factory=lambda: [Message(Role.USER, (Text("Do the work."),))])
    routes: list = field(default_factory=list)
    dry_run: DryRun = field(default_factory=DryRun)
    clock: float = 1.0
    archive: list = field(default_factory=list)
    conversation: Conversation | None = None

    def ask(self, idle_s=0):
        self.conversation = Conversation.of(list(self.messages), self.conversation)
        self.clock += idle_s
        prompt = Prompt("model", self.conversation, self.tools, self.options)
        routed = self.dry_run.route(prompt, self.clock, self.model, self.tuning)
        if routed.revision:
            self.archive += routed.draft.texts
        self.routes.append(routed)
        return routed

    def use(self, tool, output="ok", *, said=(), is_error=False, attachments=(), **arguments):
        call = Call(f"call_{len(self.messages)}", tool, json.dumps(arguments))
        result = Result(call.id, output, is_error, attachments)
        self.messages += [Message(Role.ASSISTANT, (*said, call)), Message(Role.TOOL, (result,))]
        self.ask()
        return self

    def turn(self, reply, words, thinking=()):
        self.messages += [Message(Role.ASSISTANT, (*thinking, Text(reply))), Message(Role.USER, (Text(words),))]
        self.ask()
        return self

    def work(self, rounds, lines=100, **options):
        for _ in range(rounds):
            label = f"job {len(self.messages) // 2}"
            self.use("bash", prose(label, lines), command=label, **options)
        return self

    def pause(self):
        """Ask again after the cache has gone cold, when whatever can be folded is."""
        tuning, self.tuning = self.tuning, self.tuning.model_copy(update={"min_fold_tokens": 0})
        self.ask(idle_s=10**6)
        self.tuning = tuning
        return self

    def within(self, window):
        self.model = replace(self.model, window=window)
        return self

    @property
    def last(self):
        return self.routes[-1]

    @property
    def entries(self):
        return self.last.entries or self.messages

    @property
    def view(self):
        return "\n".join(map(text_of_entry, self.entries))

    @property
    def plan(self):
        return self.last.draft.plan

    @property
    def folds(self):
        return [at for at, routed in enumerate(self.routes) if routed.revision.packets]
