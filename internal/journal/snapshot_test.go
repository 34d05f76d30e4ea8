package journal_test

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/journal"
	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/unit"
)

func TestSnapshotNeverChanges(t *testing.T) {
	j, r := journal.Empty(), object("a", "v")
	j.Change(func(tx *journal.Tx) { tx.Own("app/local/a", unit.Entry{Resource: r}) })
	before := j.Snapshot()
	j.Change(func(tx *journal.Tx) { tx.Own("app/local/b", unit.Entry{Resource: r}) })
	refusal := errors.New("refused")
	err := j.Try(func(tx *journal.Tx) error { tx.Remove("app/local/b"); return refusal })
	if was, is := before.Claims(r.ID).Owner, j.Snapshot().Claims(r.ID).Owner; was != "app/local/a" || is != "app/local/b" || before.Has("app/local/b") || !errors.Is(err, refusal) {
		t.Errorf("the owner was %q and is %q; the refused change gave %v", was, is, err)
	}
}

func TestOverridesAreStoredApart(t *testing.T) {
	since := time.Date(2026, 12, 1, 9, 30, 0, 0, time.UTC)
	back := &unit.Rollback{From: "new", To: "old", Revision: "c2", Message: "root went back"}
	store := journal.Folder(t.TempDir())
	j := open(t, store)
	err := j.Update(t.Context(), func(tx *journal.Tx) error {
		for _, rec := range []unit.Record{
			{ID: "rolled-back", Rollback: back},
			{ID: "both", Rollback: back, Failure: &unit.Failure{Held: "new", Message: "crashes"}},
			{ID: "paused", Paused: &unit.Paused{Pause: api.Pause{By: "root", UntilChange: true}, Content: "new"}},
			{ID: "forgetting", Forgotten: &unit.Forgotten{By: "root", Since: since, Force: true}},
			{ID: "forgotten", Forgotten: &unit.Forgotten{By: "root", Since: since, HandedBack: true}},
			{ID: "granted", FromBackup: true, Grants: []unit.Grant{{Content: "new"}}, PendingGrants: []unit.Grant{{Revision: "c3"}}},
		} {
			*tx.Edit(rec.ID) = rec
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	wantSame(t, j, store)
}

func TestLongKeptListIsNotInEveryWrite(t *testing.T) {
	store := journal.Folder(t.TempDir())
	j := open(t, store)
	j.Change(func(tx *journal.Tx) {
		for i := range 5000 {
			tx.HandBack("app/local/gone", object(resource.Sum(strconv.Itoa(i)), "").ID)
		}
	})
	for i := range 10 {
		if err := own(t.Context(), j, "app/local/a", object("a", strconv.Itoa(i))); err != nil {
			t.Fatal(err)
		}
	}
	if chunks, err := store.List(t.Context(), "chunk"); err != nil || len(chunks) != 1 {
		t.Errorf("ten writes left the chunks %v, want one: %v", chunks, err)
	}
	wantSame(t, j, store)
}

func TestRepairWritesADeletedChunkAgain(t *testing.T) {
	store := journal.Folder(t.TempDir())
	j := sample(t, store)
	if damaged, err := j.Repair(t.Context()); damaged || err != nil {
		t.Fatalf("a whole state is damaged: %v, %v", damaged, err)
	}
	chunks, _ := store.List(t.Context(), "chunk")
	if err := store.Delete(t.Context(), chunks[0]); err != nil {
		t.Fatal(err)
	}
	if damaged, err := j.Repair(t.Context()); !damaged || err != nil {
		t.Fatalf("damaged: %v, %v", damaged, err)
	}
	wantSame(t, j, store)
}
