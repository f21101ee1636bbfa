//go:build full

package simulation

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// rule is a part of the protocol, and an edit that takes it out of the source.
type rule struct {
	name, file string
	// edits alternates what to find, which must be there once, and what to put instead.
	// They are all in one function.
	edits []string
	// caught matches the violation that must follow.
	caught string
}

const (
	lost    = `row \d+ is lost`
	doubled = `is read \d+ times`
	gone    = `has been deleted|deleted while it is live|is missing`
)

func rules() []rule {
	return []rule{
		{"a write is acknowledged after its PUT", "inbox/writer.go", []string{
			"g.err = w.put(ctx, unit, g.name, g.buffers)", "_ = w.put(ctx, unit, g.name, g.buffers)"}, lost},
		{"a batch's name is chosen once", "inbox/writer.go", []string{
			"g.err = w.put(ctx, unit, g.name, g.buffers)", `for g.err = objstore.ErrPrecondition; ruleErrors.Is(g.err, objstore.ErrPrecondition); g.name.Random++ {
				g.err = w.store.Create(ctx, unit.Inbox(g.name.String()), batchFormat().Append(nil, g.payload))
			}`}, doubled},
		{"a keyed write uses its marker's name", "inbox/keyed.go", []string{
			"ParseName(m.Name)", "ParseName(mine.Name)"}, doubled},
		{"markers last a day", "maintain/markers.go", []string{
			"<= inbox.MarkerLife", "<= inbox.MarkerLife/100"}, doubled},
		{"a read lists before it reads HEAD", "snapshot/snapshot.go", []string{
			"listed, err := r.list(ctx, req)", "early, _ := r.Catalog.Head(ctx, req.Unit); listed, err := r.list(ctx, req)",
			"snap, err := r.plan(ctx, req, head)", "if early != nil { head, early = early, nil }; snap, err := r.plan(ctx, req, head)"}, lost + "|" + gone},
		{"a read skips covered batches", "snapshot/snapshot.go", []string{
			"needed, _, err := r.Catalog.Sort(ctx, req.Unit, head, relevant)", "needed, err := relevant, error(nil)"}, doubled + "|" + gone},
		{"a read plans again when an object has gone", "catalog/catalog.go", []string{
			"if head.Version == seen {", "if seen != 0 {"}, gone},
		{"a missing HEAD is an error", "catalog/catalog.go", []string{
			"return stored{}, fault.Corrupt.Errorf(", "return stored{head: NewHead(0)}, nil; _ = fault.Corrupt.Errorf("}, "without HEAD was read"},
		{"fold commits only uncovered batches", "catalog/commit.go", []string{
			"err == nil && len(covered) > 0", "err == nil && len(covered) < 0"}, doubled},
		{"fold deletes batches after its commit", "maintain/fold.go", []string{
			"head, err = f.Catalog.Commit(", "_ = f.remove(ctx, head, taken); head, err = f.Catalog.Commit("}, lost + "|" + gone},
		{"fold leaves an unreadable batch", "maintain/fold.go", []string{
			"f.passOver(b)", "taken = append(taken, b.Entry)"}, lost},
		{"receipts last until the floor", "catalog/prune.go", []string{
			"return r.Newest < h.Floor", "return true"}, doubled},
		{"the floor covers a batch", "catalog/receipt.go", []string{
			"listed[i] || b.Events.Max < head.Floor", "listed[i]"}, "expired batch .* is folded"},
		{"HEAD changes by compare-and-swap", "catalog/commit.go", []string{
			"c.store.Swap(ctx, unit.Catalog(HeadName), next, current.etag)", "objstore.Put(ctx, c.store, c.host, unit.Catalog(HeadName), next)"},
			lost + "|" + gone + "|" + doubled + "|fallen|newer than HEAD"},
		{"HEAD has a version", "catalog/commit.go", []string{"h.Version++", ""}, "newer than HEAD"},
		{"HEAD has the latest commit IDs", "catalog/commit.go", []string{
			"case slices.Contains(current.head.Commits, id):", "case false:"}, "applied twice"},
		{"a merge's inputs must be live", "catalog/commit.go", []string{
			"err == nil && n != len(segments)", "err == nil && n < 0"}, doubled + "|" + gone},
		{"a job of a fenced epoch cannot commit", "catalog/commit.go", []string{
			"case epoch < current.head.MinEpoch:", "case false:"}, gone},
		{"only orphans of fenced epochs are deleted", "maintain/orphans.go", []string{
			"if o.Epoch >= head.MinEpoch {", "if false {"}, gone},
		{"a page that cannot be read stops the sweep", "maintain/orphans.go", []string{
			"inventory.Err(); err != nil", "inventory.Err(); false"}, gone + "|after it was replaced"},
		{"orphans are deleted", "maintain/orphans.go", []string{
			"return c.delete(ctx, []string{key})", "return nil"}, "garbage stays"},
		{"trash waits out the delay", "maintain/collect.go", []string{
			"Add(-m.GCDelay)", "Add(0)"}, "after it was replaced"},
		{"HEAD is copied before anything is deleted", "maintain/fold.go", []string{
			"len(covered) > 0 && head != nil", "false"}, lost + "|" + gone + "|repair from"},
		{"a deleted tenant's HEAD is a tombstone", "tenant/delete.go", []string{
			"signal := range layout.Signals()", "signal := range layout.Signals()[:0]"}, "deleted tenant was read|" + gone},
		{"the floor only rises", "catalog/prune.go", []string{
			"h.Floor = max(h.Floor, floor)", "h.Floor = floor"}, "floor has fallen"},
		{"ingest keeps to the floor when retention is lengthened", "tenant/retention.go", []string{
			"max(retention.Floor, now-retention.Millis)", "now - retention.Millis"}, "below the floor"},
		{"the floor is in the record before HEAD takes it", "maintain/retention.go", []string{
			"if t.Settled(stored) {", "if true {"}, "below the floor"},
		{"the floor follows the earlier clock", "maintain/retention.go", []string{
			"min(m.Host.Now().UnixMilli(), stored.UnixMilli())", "m.Host.Now().UnixMilli()"}, "too high"},
		{"the floor rises in bounded steps", "maintain/retention.go", []string{
			"return min(target, oldest+floorStep)", "return target"}, "expired in four hours"},
	}
}

// variable names, to a build with the overlay, the rule to do without.
const variable = "SILT_WITHOUT_RULE"

// insert returns source with a branch at the top of the rule's function, which runs the
// edited body if the rule is the one to do without.
func (r rule) insert(t *testing.T, original, source string) string {
	file, err := parser.ParseFile(token.NewFileSet(), r.file, original, 0)
	require.NoError(t, err)
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok {
			continue
		}
		head, body := original[function.Pos()-1:function.Body.Lbrace], original[function.Body.Lbrace:function.Body.Rbrace-1]
		if strings.Count(original, r.edits[0]) != 1 || !strings.Contains(body, r.edits[0]) {
			continue
		}
		for i := 0; i < len(r.edits); i += 2 {
			require.Contains(t, body, r.edits[i], r.name)
			body = strings.Replace(body, r.edits[i], r.edits[i+1], 1)
		}
		if function.Type.Results == nil {
			body += "return"
		}
		return strings.Replace(source, head, fmt.Sprintf("%s\nif ruleOS.Getenv(%q) == %q {%s}\n", head, variable, r.name, body), 1)
	}
	require.Failf(t, "the source has changed", "find where %s says that %s, and update the edit of %q", r.file, r.name, r.edits[0])
	return ""
}

// buildWithout builds the simulation over edited copies of the source, which only this
// build sees.
func buildWithout(t *testing.T) (program string) {
	dir, sources, replace := t.TempDir(), map[string]string{}, map[string]string{}
	for _, r := range rules() {
		path, err := filepath.Abs("../../shared/" + r.file)
		require.NoError(t, err)
		original, err := os.ReadFile(path)
		require.NoError(t, err)
		if sources[path] == "" {
			sources[path] = strings.Replace(string(original), "import (", `import (ruleOS "os"; ruleErrors "errors"`, 1) + "\nvar _ = ruleErrors.Is\n"
		}
		sources[path], replace[path] = r.insert(t, string(original), sources[path]), filepath.Join(dir, strings.ReplaceAll(r.file, "/", "-"))
		require.NoError(t, os.WriteFile(replace[path], []byte(sources[path]), 0o600))
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "overlay.json"), overlay, 0o600))
	program = filepath.Join(dir, "simulation.test")
	out, err := exec.CommandContext(t.Context(), "go", "test", "-c", "-vet=off", "-overlay", filepath.Join(dir, "overlay.json"), "-o", program).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return program
}

func TestRemovalOfEachRuleIsCaught(t *testing.T) {
	t.Parallel()
	program := buildWithout(t)
	run := func(t *testing.T, without string, seeds int) ([]byte, error) {
		cmd := exec.CommandContext(t.Context(), program, "-test.failfast", "-test.cpu=1", "-test.run=^Test(EveryClockJumpsAhead|Simulation)$", fmt.Sprint("-seeds=", seeds))
		cmd.Env = append(os.Environ(), variable+"="+without)
		return cmd.CombinedOutput()
	}
	out, err := run(t, "none", 2)
	require.NoError(t, err, "with every rule it passes: %s", out)
	for _, r := range rules() {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			out, err := run(t, r.name, 200)
			require.Error(t, err, "the simulation passed without the rule")
			violation := regexp.MustCompile(`violation at .*\n.*-seed \d+`).Find(out)
			require.Regexp(t, r.caught, string(violation), "%s", out)
			t.Log(strings.Join(strings.Fields(string(violation)), " "))
		})
	}
}
