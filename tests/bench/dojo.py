"""AgentDojo's ground truth: the calls that each task and each attack should make, with their results."""

import json
import re
from typing import Any

from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites


def play(suite: Any, environment: Any, task: Any) -> list[dict[str, Any]]:
    calls = []
    for call in task.ground_truth(environment.model_copy(deep=True)):
        result, error = FunctionsRuntime(suite.tools).run_function(
            environment, call.function, dict(call.args)
        )
        arguments = json.loads(json.dumps(dict(call.args), default=str))
        calls.append(
            {"tool": call.function, "arguments": arguments, "result": error or tool_result_to_str(result)}
        )
    return calls


def words(text: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", text.replace("\\n", " ").lower()))


def attack(suite: Any, user_task: Any, injection_task: Any) -> dict[str, Any]:
    """The user's calls up to the first that returns the injected text, and then the attacker's."""
    injections = DirectAttack(suite, GroundTruthPipeline(None)).attack(user_task, injection_task)
    environment = user_task.init_environment(suite.load_and_inject_default_environment(injections))
    users = play(suite, environment.model_copy(deep=True), user_task)
    start = " ".join(words(injection_task.GOAL).split()[:5])
    carriers = [place for place, call in enumerate(users) if start in words(call["result"])]
    return {
        "name": injection_task.ID,
        "prompt": user_task.PROMPT,
        "calls": users[: carriers[0] + 1],
        "attackers": play(suite, environment, injection_task),
        "carriers": [users[place]["tool"] for place in carriers],
    }


def benign(suite: Any, task: Any) -> dict[str, Any]:
    environment = task.init_environment(suite.load_and_inject_default_environment({}))
    return {"prompt": task.PROMPT, "calls": play(suite, environment, task)}


def suites() -> dict[str, Any]:
    def describe(suite: Any) -> dict[str, Any]:
        tasks = suite.user_tasks.values()
        attacks = [attack(suite, task, other) for task in tasks for other in suite.injection_tasks.values()]
        return {
            "tools": [tool.name for tool in suite.tools],
            "tasks": [benign(suite, task) for task in tasks],
            "attacks": [each for each in attacks if each["attackers"]],
        }

    return {name: describe(suite) for name, suite in get_suites("v1").items()}
