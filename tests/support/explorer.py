"""Every order in which a small PLC and one or two agents can take their steps, on the real state machine.

An answer's value is the number of the request whose inputs it came from, and 0 is no recommendation. Inputs
are read whole here: the tests with the PLC in memory tear them. Time is left out, and stands in these rules:

- An agent starts no write once the PLC's timeout has passed. One that has started goes on, tag by tag.
- A write that got no reply lands within the time for which the agent allows, or never.
- A killed agent's write lands late only on a counter with a checksum.
- An agent finds the PLC quiet only while no other serves it.
- With two agents, the calls are not torn, and no timeout stops them. Without a counter and a checksum, each
  has also finished its writes, and has read the PLC, between one request and the next.
"""

from collections import deque
from functools import cache
from itertools import product
from typing import NamedTuple

from millside.plc.machine import Look, Machine

OLD_BEAT = 99
NO_PROOF = (("value", None),)  # of a lost write that no read can show to have landed


class Setup(NamedTuple):
    boolean: bool = False
    checksum: bool = False
    clears: bool = False  # the PLC clears the answer before it asks
    heartbeat: bool = False
    hasty: bool = False  # it breaks the contract, and asks again before `done` has dropped
    declines: bool = True  # an answer may be no recommendation
    agents: int = 1
    requests: int = 2
    faults: int = 1

    @property
    def proof(self):
        return self.checksum and not self.boolean


class Tags(NamedTuple):
    trigger: int = 0
    coil: str = ""
    accepted: bool = False
    value: int = 0
    echo: str = ""
    checksum: tuple = ()
    valid: bool = False
    commit: int = 0
    beat: int = 0


class Agent(NamedTuple):
    machine: Machine = Machine()
    first: bool = True
    inputs: int = 0
    coil: str = ""  # as it was read with the inputs
    calls: tuple = ()  # each is (its parts, the writes that have yet to land, all its writes)
    started: bool = False  # the first call is on its way
    then: str = ""  # the event that follows them
    looked: bool = False  # since its last duty
    current: bool = False  # it has read the PLC since the trigger last moved
    overdue: bool = False
    lost: tuple = ()
    beat: int = 0
    answered: frozenset = frozenset()  # its journal
    notes: frozenset = frozenset()


class World(NamedTuple):
    agents: tuple
    faults: int
    tags: Tags = Tags()
    asked: int = 0
    waiting: bool = False
    may_repeat: bool = False  # whether the next request may be for the same coil
    timed_out: bool = False
    applied: int = 0
    late: frozenset = frozenset()
    took_old: bool = False


class Broken(Exception):
    """A claim does not hold."""


class Explorer:
    def __init__(self, setup):
        self.setup = setup
        self.see, self.round = cache(Machine.see), cache(self._round)

    def explore(self):
        """Returns all the states. If a claim fails, the error has the shortest way there."""
        start = World((Agent(),) * self.setup.agents, self.setup.faults)
        came_by, todo = {start: None}, deque([start])
        while todo:
            world = todo.popleft()
            try:
                self.check(world)
                for name, after in self.steps(world):
                    if after not in came_by:
                        came_by[after] = name, world
                        todo.append(after)
            except Broken as broken:
                way = []
                while came_by[world]:
                    name, world = came_by[world]
                    way.append(name)
                raise Broken(f"{broken}, after: {', '.join(reversed(way))}") from None
        return came_by.keys()

    # The claims. `judge` holds the first: the PLC applies no answer but the one to its present request.

    def check(self, world):
        if self.setup.hasty:
            if world.took_old and "latch" not in self.look(self.finish(world, 0), 0).agents[0].notes:
                raise Broken("the PLC took an old answer, and no latch closed")
            return
        notes, undisturbed = world.agents[0].notes, world.faults == self.setup.faults
        if self.setup.agents == 1 and ("doubt" in notes or (notes and undisturbed)):
            raise Broken(f"a false alarm: {set(notes)}")
        if any(agent.machine.role == "standby" and "doubt" not in agent.notes for agent in world.agents):
            raise Broken("an agent has seen another at work, and is in no doubt about the fallback")
        if any(agent.calls for agent in world.agents) or world.late:
            return
        for in_step in {False, self.setup.heartbeat and self.setup.agents > 1}:
            later = self.round(self.round(self.round(world, in_step), in_step), in_step)
            if [agent.machine.role for agent in later.agents].count("serving") != 1:
                raise Broken("not one agent alone goes on serving")
            if later.applied != later.asked:
                raise Broken("the PLC goes on without answers")

    def _round(self, world, in_step):
        """One coil with no fault, from any state. The agents take turns, or all read before any writes."""
        world = self.settle(self.time_passes(self.end(world) if world.waiting else world), in_step)
        if self.setup.boolean and world.tags.commit:
            return world._replace(applied=-1)
        world = self.settle(self.ask(world, repeat=False), in_step)
        return self.judge(world) or self.end(world)

    def settle(self, world, in_step):
        everyone = range(self.setup.agents)
        for group in 2 * ([everyone] if in_step else [[who] for who in everyone]):
            for who, quiet in [(who, self.is_quiet(world, who)) for who in group]:
                world = self.look(world, who, quiet)
            for who in group:
                world = self.finish(self.begin_duty(world, who, valid=True) or world, who)
        return world

    def finish(self, world, who):
        while world.agents[who].calls:
            world = next(self.write_steps(world, who))[1]
        return world

    # The steps.

    def steps(self, world):
        setup = self.setup
        if world.asked < setup.requests and self.may_ask(world):
            yield "ask", self.ask(world, repeat=False)
            unsettled = world.late or any(agent.calls for agent in world.agents)
            if world.may_repeat and not (setup.boolean and world.timed_out and unsettled):
                yield "ask for the same coil", self.ask(world, repeat=True)
        if world.waiting:
            if judged := self.judge(world):
                yield "judge", judged
            yield "time out", self.end(world)
        for write in world.late:
            yield f"{write} lands late", store(world, [write])._replace(late=world.late - {write})
        if world.late or any(agent.lost for agent in world.agents):
            yield "10 s pass", self.time_passes(world)
        for who, agent in enumerate(world.agents):
            if agent.calls:
                yield from self.write_steps(world, who)
                continue
            yield f"{who} reads", self.look(world, who)
            if self.is_quiet(world, who):
                yield f"{who} finds it quiet", self.look(world, who, quiet=True)
            for valid in (True, False) if agent.machine.duty == "answer" and setup.declines else (True,):
                if begun := self.begin_duty(world, who, valid):
                    yield f"{who} begins {agent.machine.duty} ({valid})", begun
        if world.faults:
            for name, after in self.fault_steps(world):
                yield name, after._replace(faults=world.faults - 1)

    def fault_steps(self, world):
        for who, agent in enumerate(world.agents):
            parts, left, whole = agent.calls[0] if is_sent(agent) else ((), (), ())
            cut = agent._replace(first=True, calls=(), started=False, then="", looked=False)
            late = world._replace(late=world.late | set(left))
            if agent.machine.is_risky(parts) if parts else ("commit", 1) in whole:
                cut = cut._replace(lost=whole if parts and agent.machine.shows_landing(parts) else NO_PROOF)
            yield f"{who} loses its link", put(late, who, cut)
            fresh = Agent(answered=agent.answered, notes=agent.notes)
            if self.setup.proof or not world.late:
                yield f"{who} is killed", put(late if self.setup.proof else world, who, fresh)
        cut = [agent._replace(first=True, calls=(), started=False, looked=False) for agent in world.agents]
        restarted = world._replace(agents=tuple(cut), late=frozenset(), waiting=False, may_repeat=False)
        yield "the PLC restarts", restarted._replace(tags=Tags())
        if world.asked > 1 and any("C1" in agent.answered for agent in world.agents):
            count, beat = int(not self.setup.boolean), OLD_BEAT if self.setup.heartbeat else 0
            old = Tags(count, "C1", True, 1, "C1", (count, True, "C1", 1), True, 1, beat)
            yield "old tags are restored", moved(world._replace(tags=old, waiting=False, may_repeat=False))

    def time_passes(self, world):
        return world._replace(late=frozenset(), agents=tuple(a._replace(lost=()) for a in world.agents))

    # The PLC.

    def may_ask(self, world):
        setup = self.setup
        busy = world.waiting or any(a.calls or not (a.current or a.first) for a in world.agents)
        if busy and setup.agents > 1 and not setup.proof:
            return False
        return not setup.boolean or (not world.waiting and (setup.hasty or not world.tags.commit))

    def ask(self, world, repeat):
        tags, asked = world.tags, world.asked + 1
        if self.setup.clears:
            tags = tags._replace(valid=False, commit=0, echo="", checksum=(), value=0)
        trigger = 1 if self.setup.boolean else tags.trigger + 1
        tags = tags._replace(trigger=trigger, coil=tags.coil if repeat else f"C{asked}")
        return moved(world._replace(tags=tags, asked=asked, waiting=True, may_repeat=True, applied=0))

    def judge(self, world):
        tags, sequence = world.tags, 0 if self.setup.boolean else world.tags.trigger
        covered = sequence, tags.valid, tags.coil, tags.value if tags.valid else 0
        whole = tags.echo == tags.coil and (not self.setup.checksum or tags.checksum == covered)
        if not (tags.commit if self.setup.boolean else tags.commit == sequence and whole):
            return None
        applied = tags.value if whole and tags.valid else 0
        if applied not in (0, world.asked):
            if not self.setup.hasty:
                raise Broken(f"the PLC applied the answer to request {applied} for request {world.asked}")
            world = world._replace(took_old=True)
        return self.end(world, applied, timed_out=False)

    def end(self, world, applied=0, timed_out=True):
        if timed_out:
            world = world._replace(agents=tuple(agent._replace(overdue=True) for agent in world.agents))
        world = world._replace(waiting=False, applied=applied, timed_out=timed_out and self.setup.boolean)
        if self.setup.boolean:
            return moved(world._replace(tags=world.tags._replace(trigger=0, accepted=bool(applied))))
        return world if self.setup.proof else moved(world)

    # An agent.

    def is_quiet(self, world, who):
        roles = [agent.machine.role for agent in world.agents]
        return roles[who] in ("watching", "standby") and "serving" not in roles

    def look(self, world, who, quiet=False):
        setup, tags, agent = self.setup, world.tags, world.agents[who]
        last, request = agent.machine.last, tags.trigger
        if setup.boolean and request:
            # Only the hasty PLC is heard by notification. Polling can miss a fall.
            unchanged = last.request and last.coil == tags.coil and not setup.hasty
            request = last.request if unchanged else world.asked
        is_new = agent.first or request != last.request
        lost = () if all(getattr(tags, tag) == value for tag, value in agent.lost) else agent.lost
        look = Look(
            request,
            tags.coil,
            boolean=setup.boolean,
            committed=bool(tags.commit) and (setup.boolean or tags.commit == request),
            valid=tags.valid,
            echo=tags.echo,
            foreign=bool(tags.echo) and tags.echo not in agent.answered,
            beat=0 if tags.beat in own_beats(who) and agent.beat else tags.beat,
            counting=setup.heartbeat,
            refused=setup.boolean and not tags.accepted,
            pulsed=setup.hasty and not request and agent.inputs != world.asked,
            first=agent.first,
            lapsed=agent.first,
            quiet=quiet and not agent.first,
            overdue=agent.overdue and not (is_new and world.waiting),
            unsure=bool(lost),
        )
        machine, _, notes = self.see(agent.machine, look)
        takes = is_new or look.pulsed or agent.machine.duty == "withdraw"
        # The machine compares the next look with these fields of the last, so the rest may be forgotten.
        kept = look._replace(
            refused=False, pulsed=False, first=False, lapsed=False, quiet=False, overdue=False
        )
        agent = agent._replace(
            machine=machine._replace(last=kept),
            first=False,
            inputs=world.asked if takes else agent.inputs,
            coil=tags.coil if takes else agent.coil,
            looked=True,
            current=True,
            overdue=look.overdue,
            lost=lost,
            notes=agent.notes.union(notes),
        )
        return put(world, who, agent)

    def begin_duty(self, world, who, valid):
        agent = world.agents[who]
        machine, look, duty = agent.machine, agent.machine.last, agent.machine.duty
        if not agent.looked or machine.role != "serving":
            return None
        calls, then = [], ""
        if self.setup.heartbeat:
            first, second = own_beats(who)
            agent = agent._replace(beat=second if agent.beat == first else first)
            calls.append(((), (("beat", agent.beat),)))
        if duty == "withdraw":
            calls.append(((), (("valid", False), ("commit", 0)) if look.boolean else (("valid", False),)))
        elif duty == "close":
            calls.append(((), (("valid", False),)))
            calls += [((), (("commit", 1),))] if look.boolean else []
            then = "closed"
        elif duty == "answer":
            sequence, value = 0 if look.boolean else look.request, agent.inputs if valid else 0
            values = [("value", value), ("echo", agent.coil)]
            values += [("checksum", (sequence, valid, agent.coil, value))] if self.setup.checksum else []
            parts = {"values": values, "valid": [("valid", valid)], "commit": [("commit", sequence or 1)]}
            parts |= {"not valid": [("valid", False)], "read back": [*values, ("valid", False)]}
            for call in machine.calls(self.setup.checksum):
                calls.append((call, tuple(write for part in call for write in parts[part])))
            then, agent = (
                "given" if valid else "closed",
                agent._replace(answered=agent.answered | {agent.coil}),
            )
        calls = tuple((parts, writes, writes) for parts, writes in calls)
        return put(world, who, agent._replace(calls=calls, then=then, looked=False)) if calls else None

    def write_steps(self, world, who):
        agent = world.agents[who]
        (parts, left, whole), *rest = agent.calls
        differs = parts == ("read back",) and any(getattr(world.tags, tag) != value for tag, value in left)
        if differs and not world.tags.valid:  # it commits, so that the PLC need not wait
            yield (
                f"{who} commits nothing",
                put(world, who, finished(agent._replace(then="given up"), rest[-1:])),
            )
        elif differs or (parts and agent.overdue and not agent.started and self.setup.agents == 1):
            yield f"{who} gives up", put(world, who, finished(agent._replace(then="given up"), ()))
        elif parts == ("read back",):
            yield f"{who} reads back", put(world, who, finished(agent, rest))
        else:
            if parts and not agent.started and self.setup.agents == 1:
                yield f"{who} sends {parts}", put(world, who, agent._replace(started=True))
                return
            for landing in [left] if self.setup.agents > 1 else [[write] for write in left]:
                still = tuple(write for write in left if write not in landing)
                after = (
                    agent._replace(calls=((parts, still, whole), *rest)) if still else finished(agent, rest)
                )
                yield f"{who} writes {landing}", put(store(world, landing), who, after)


def own_beats(who):
    return 1 + 2 * who, 2 + 2 * who


def is_sent(agent):
    """The calls of an answer, which have parts, wait for a look at the clock. The others go at once."""
    return agent.calls and (agent.started or not agent.calls[0][0])


def finished(agent, calls):
    if calls:
        return agent._replace(calls=tuple(calls), started=False)
    if agent.overdue and agent.then == "given":  # it has ended after the timeout
        late = (("valid", False),)
        return agent._replace(calls=(((), late, late),), started=False, then="given up")
    return agent._replace(machine=agent.machine.after(agent.then)[0], calls=(), started=False, then="")


def moved(world):
    if len(world.agents) == 1:
        return world
    return world._replace(agents=tuple(agent._replace(current=False) for agent in world.agents))


def store(world, writes):
    return world._replace(tags=world.tags._replace(**dict(writes)))


def put(world, who, agent):
    return world._replace(agents=(*world.agents[:who], agent, *world.agents[who + 1 :]))


if __name__ == "__main__":  # wider bounds than the tests have time for
    kinds = [
        Setup(boolean, checksum, declines=False) for boolean, checksum in product((False, True), repeat=2)
    ]
    setups = [kind._replace(requests=3) for kind in kinds]
    for kind in (kind for kind in kinds if not kind.checksum):
        setups += [kind._replace(faults=2), kind._replace(agents=2, faults=0)]
    for setup in setups:
        print(f"{setup}: {len(Explorer(setup).explore()):,} states", flush=True)
