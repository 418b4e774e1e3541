package bep

import "strings"

// The numbers that Bazel's build_event_stream.proto and command_line.proto give to the fields of event.
var (
	buildEventSchema = message{
		1:  {"id", eventIDSchema},
		2:  {"children", list{eventIDSchema}},
		3:  {"progress", message{2: {"stderr", text}}},
		4:  {"aborted", message{1: {"reason", abortReason}, 2: {"description", text}}},
		5:  {"started", startedSchema},
		7:  {"action", message{5: {"label", text}, 8: {"type", text}, 11: failureDetail}},
		8:  {"completed", message{1: {"success", boolean}, 9: failureDetail}},
		9:  {"testSummary", message{5: {"overallStatus", testStatus}}},
		10: {"testResult", testResultSchema},
		14: {"finished", message{3: {"exitCode", message{1: {"name", text}, 2: {"code", number}}}, 5: {"finishTime", timestamp}, 6: failureDetail}},
		16: {"workspaceStatus", message{1: {"item", list{pairSchema}}}},
		17: {"configuration", message{4: {"makeVariable", dictionary{}}}},
		18: {"configured", message{1: {"targetKind", text}, 3: {"tag", list{text}}}},
		22: {"structuredCommandLine", message{1: {"commandLineLabel", text}, 2: {"sections", list{sectionSchema}}}},
		24: {"buildMetrics", message{1: {"actionSummary", message{6: {"runnerCount", list{message{1: {"name", text}, 2: {"count", number}}}}}}}},
		25: {"workspaceInfo", message{1: {"localExecRoot", text}}},
	}
	eventIDSchema = message{
		4:  {"pattern", message{}},
		5:  {"targetCompleted", message{1: {"label", text}, 2: {"aspect", text}, 3: configurationID}},
		7:  {"testSummary", message{1: {"label", text}, 2: configurationID}},
		8:  {"testResult", message{1: {"label", text}, 2: {"run", number}, 3: {"shard", number}, 4: {"attempt", number}, 5: configurationID}},
		10: {"patternSkipped", message{}},
		15: configurationID,
		16: {"targetConfigured", message{1: {"label", text}, 2: {"aspect", text}}},
	}
	startedSchema = message{
		1: {"uuid", text}, 3: {"buildToolVersion", text}, 5: {"command", text}, 7: {"workspaceDirectory", text}, 9: {"startTime", timestamp},
	}
	testResultSchema = message{
		2:  {"testActionOutput", list{message{1: {"name", text}, 2: {"uri", text}}}},
		4:  {"cachedLocally", boolean},
		5:  {"status", testStatus},
		8:  {"executionInfo", message{2: {"strategy", text}, 6: {"cachedRemotely", boolean}}},
		9:  {"statusDetails", text},
		10: {"testAttemptStart", timestamp},
		11: {"testAttemptDuration", duration},
	}
	sectionSchema = message{
		1: {"sectionLabel", text},
		3: {"optionList", message{1: {"option", list{message{2: {"optionName", text}, 3: {"optionValue", text}}}}}},
	}
	pairSchema      = message{1: {"key", text}, 2: {"value", text}}
	configurationID = field{"configuration", message{1: {"id", text}}}
	failureDetail   = field{"failureDetail", message{1: {"message", text}}}

	// An enum's names stand in the order of their numbers.
	testStatus  = enum(strings.Fields("NO_STATUS PASSED FLAKY TIMEOUT FAILED INCOMPLETE REMOTE_FAILURE FAILED_TO_BUILD TOOL_HALTED_BEFORE_TESTING"))
	abortReason = enum(strings.Fields(`UNKNOWN USER_INTERRUPTED TIME_OUT REMOTE_ENVIRONMENT_FAILURE INTERNAL LOADING_FAILURE
		ANALYSIS_FAILURE SKIPPED NO_ANALYZE NO_BUILD INCOMPLETE OUT_OF_MEMORY`))
)
