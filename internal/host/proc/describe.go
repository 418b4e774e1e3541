package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpushard/internal/base/console"
	"gpushard/internal/base/environ"
	"gpushard/internal/base/secret"
	"gpushard/internal/result"
)

const (
	maxDescribed = 16
	// maxSection bounds a command line, and maxStacks one process's threads or one tool's output.
	maxSection, maxStacks = 400, 8 << 10
	// describePatience is short because the tree's time is already up.
	describePatience = 1500 * time.Millisecond
)

// Descendants lists the processes below root.
func Descendants(root int) (pids []int) {
	for _, p := range descendants(root, nil) {
		pids = append(pids, p.pid)
	}
	return pids
}

// Describe says what the processes below root, a test that has timed out, are doing:
// each thread's state and the place in the
// kernel where it waits, with kernel stacks if the caller may read them. If eu-stack or py-spy is on
// env's PATH and may attach, it adds their stacks.
func Describe(root int, env environ.Env) string {
	ctx, cancel := context.WithTimeout(context.Background(), describePatience)
	defer cancel()
	processes := slices.DeleteFunc(descendants(root, nil), func(p process) bool { return p.zombie })
	if len(processes) == 0 {
		return ""
	}
	// A tree's leaves are where it is stuck; the rest wait for them.
	omitted := max(len(processes)-maxDescribed, 0)
	processes = processes[omitted:]

	// A process whose driver holds a lock blocks the reads of its files too, so each is read apart.
	parts := make([]chan string, len(processes))
	for i, p := range processes {
		parts[i] = make(chan string, 3)
		go func() {
			defer close(parts[i])
			folder := "/proc/" + strconv.Itoa(p.pid)
			threads := describeThreads(folder)
			parts[i] <- fmt.Sprintf("process %d (%s), child of %d\n%s", p.pid, readText(folder+"/comm"), p.parent, threads)
			args := secret.ValuesIn(env).Args(strings.Split(strings.TrimRight(readText(folder+"/cmdline"), "\x00"), "\x00"))
			parts[i] <- "  command: " + console.Printable(result.CutMiddle(strings.Join(args, " "), maxSection)) + "\n"
			parts[i] <- userStacks(ctx, p.pid, env)
		}()
	}
	var text strings.Builder
	text.WriteString("the test's processes when its time ran out:\n")
	for _, part := range parts {
		for piece, more := nextPiece(ctx, part); more; piece, more = nextPiece(ctx, part) {
			text.WriteString(piece)
		}
	}
	if omitted > 0 {
		fmt.Fprintf(&text, "and %d more above them\n", omitted)
	}
	return text.String()
}

// nextPiece prefers what has been written to the end of the wait.
func nextPiece(ctx context.Context, part <-chan string) (piece string, more bool) {
	select {
	case piece, more = <-part:
	case <-ctx.Done():
		if len(part) > 0 {
			piece, more = <-part
		}
	}
	return piece, more
}

// describeThreads lists threads that are in the same place once, since a runtime has dozens of idle ones.
func describeThreads(folder string) string {
	var places []string
	counts := map[string]int{}
	tasks, _ := filepath.Glob(folder + "/task/*")
	for _, task := range tasks {
		_, state, _ := strings.Cut(readText(task+"/status"), "State:\t")
		place, _, _ := strings.Cut(state, "\n")
		if function := readText(task + "/wchan"); function != "" && function != "0" {
			place += " in " + function
		}
		for frame := range strings.Lines(readText(task + "/stack")) {
			place += "\n      " + strings.TrimSpace(strings.TrimPrefix(frame, "[<0>]"))
		}
		if counts[place]++; counts[place] == 1 {
			places = append(places, place)
		}
	}
	var text strings.Builder
	for _, place := range places {
		fmt.Fprintf(&text, "  %s: %s\n", console.Count(counts[place], "thread"), place)
	}
	return result.CutMiddle(text.String(), maxStacks)
}

func userStacks(ctx context.Context, pid int, env environ.Env) string {
	tools := [][]string{{"eu-stack", "-n", "32", "-p"}}
	if program, _ := os.Readlink("/proc/" + strconv.Itoa(pid) + "/exe"); strings.HasPrefix(filepath.Base(program), "python") {
		tools = slices.Insert(tools, 0, []string{"py-spy", "dump", "--pid"})
	}
	var text strings.Builder
	for _, args := range tools {
		path, err := lookPath(Command{Args: args, Env: env})
		if err != nil {
			continue
		}
		tool := exec.CommandContext(ctx, path, append(args[1:], strconv.Itoa(pid))...)
		tool.Env = []string{} // DEBUGINFOD_URLS would send it to the network
		// Its status says little: eu-stack fails when any one frame does, and Run may have reaped it.
		output, _ := tool.Output()
		if stacks := result.CutMiddle(string(output), maxStacks); strings.Count(stacks, "\n") > 2 {
			fmt.Fprintf(&text, "  %s:\n", args[0])
			for line := range strings.Lines(stacks) {
				// py-spy repeats the command line, secrets and all.
				if !strings.HasPrefix(line, "Process ") {
					text.WriteString("      " + strings.TrimSuffix(line, "\n") + "\n")
				}
			}
		}
	}
	return text.String()
}

func readText(path string) string {
	text, _ := os.ReadFile(path)
	return strings.TrimSpace(string(text))
}
