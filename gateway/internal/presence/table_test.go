package presence

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"unsafe"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random, table, model := rand.New(rand.NewPCG(1, 2)), newTable(), map[string]*device{}
	for step := range 100_000 {
		id := strconv.Itoa(random.IntN(7000))
		switch d := table.get(id); {
		case d != model[id]:
			t.Fatalf("step %d: got %p for %q, want %p", step, d, id, model[id])
		case d == nil:
			model[id] = &device{id: id}
			table.add(model[id])
		default:
			table.remove(d)
			delete(model, id)
		}
	}
	if table.len != len(model) {
		t.Errorf("the table counts %d devices, want %d", table.len, len(model))
	}
	for d := range table.all {
		if model[d.id] != d {
			t.Fatalf("%q is yielded twice, or was removed", d.id)
		}
		// Removing moves other devices, which must not make the loop miss one.
		table.remove(d)
		delete(model, d.id)
	}
	if len(model) > 0 {
		t.Errorf("%d devices were not yielded", len(model))
	}
}

// One more word would put every device into a larger size class of the allocator.
func TestDeviceStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(device{}); size > 112 {
		t.Errorf("a device takes %d bytes; put what few devices need into extras", size)
	}
}
