package roster

import (
	"fmt"
	"slices"

	"example.com/rollcall/internal/pack"
	"example.com/rollcall/internal/wire"
	"example.com/rollcall/storage"
)

const (
	// stagingTable is empty, except during an import. It then holds the changes, in chunks
	// under their numbers, and after them an entry under committedKey.
	stagingTable = "import"
	committedKey = "committed"
)

// Tables returns the tables that a store must have for [Open].
func Tables() []storage.TableConfig {
	return []storage.TableConfig{{Name: stagingTable, Salvage: storage.KeepIfWhole}}
}

// A staging is the log that makes an import whole or absent, although its records take many
// commits. An import is binding once committedKey is on disk, and each start applies it again
// until that key has been deleted. This relies on the store writing changes in the order in which they are made.
type staging struct {
	db    *storage.Store
	table *storage.Table
}

// store returns once the changes and committedKey are on disk. After an error no start will apply them.
func (s staging) store(changes []change) error {
	var keys []string
	put := func(key, value string) error {
		keys = append(keys, key)
		s.table.Put(key, value)
		err := s.db.Sync()
		if err != nil {
			for _, key := range slices.Backward(keys) {
				s.table.Delete(key)
			}
		}
		return err
	}
	for chunk := range slices.Chunk(changes, recordsPerCommit) {
		if err := put(fmt.Sprintf("%08d", len(keys)), encodeChanges(chunk)); err != nil {
			return err
		}
	}
	return put(committedKey, "yes")
}

// load returns the changes of an import that was committed, without their former listings.
func (s staging) load() (changes []change, err error) {
	if s.table.Get(committedKey) == nil {
		return nil, nil
	}
	for e := range s.table.From("") {
		if e.Key == committedKey {
			continue
		}
		p := pack.NewReader(e.Value)
		for p.More() {
			var c change
			l := &c.after
			p.Flags(&l.Listed, &l.Retired)
			c.id, l.Name, l.Parent, l.Labels = p.String(), p.String(), p.String(), wire.Labels(p.String())
			changes = append(changes, c)
		}
		if err := p.Err(); err != nil {
			return nil, fmt.Errorf("load the import of the roster that was interrupted: %w", err)
		}
	}
	return changes, nil
}

func encodeChanges(changes []change) string {
	var b []byte
	for _, c := range changes {
		l := c.after
		b = pack.AppendUint(b, pack.Flags(l.Listed, l.Retired))
		for _, text := range [...]string{c.id, l.Name, l.Parent, string(l.Labels)} {
			b = pack.AppendString(b, text)
		}
	}
	return string(b)
}

// clear deletes committedKey first, so that no crash leaves a committed import that lacks a chunk.
func (s staging) clear() {
	if s.table.Get(committedKey) != nil {
		s.table.Delete(committedKey)
	}
	for e := range s.table.From("") {
		if e.Key != committedKey {
			s.table.Delete(e.Key)
		}
	}
}
