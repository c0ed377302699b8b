package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	slotCount    = 16384
	topologyLife = time.Second
)

var crcTable = sync.OnceValue(func() (table *[256]uint16) {
	table = new([256]uint16)
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
		table[i] = crc
	}
	return table
})

// slotOf returns a key's cluster slot. go-redis keeps its own function private.
func slotOf(key string) int {
	if _, rest, opened := strings.Cut(key, "{"); opened {
		if tag, _, closed := strings.Cut(rest, "}"); closed && tag != "" {
			key = tag
		}
	}
	table, crc := crcTable(), uint16(0)
	for i := range len(key) {
		crc = crc<<8 ^ table[byte(crc>>8)^key[i]]
	}
	return int(crc % slotCount)
}

// slotTags holds, for each slot, the first base-36 number that hashes to it. They are part of stored key names.
var slotTags = sync.OnceValue(func() (tags *[slotCount]string) {
	tags = new([slotCount]string)
	for n, left := int64(0), slotCount; left > 0; n++ {
		tag := strconv.FormatInt(n, 36)
		if slot := slotOf(tag); tags[slot] == "" {
			tags[slot] = "{" + tag + "}"
			left--
		}
	}
	return tags
})

// slotTag returns a hash tag, braces included, that puts a key in the slot.
func slotTag(slot int) string { return slotTags()[slot] }

// bySlot groups the indexes 0 to n-1 so that one command can name each group's keys.
func (s *Sink) bySlot(n int, key func(int) string) [][]int {
	var groups [][]int
	groupOf := map[int]int{}
	for i := range n {
		slot := 0
		if s.cluster != nil {
			slot = slotOf(key(i))
		}
		group, ok := groupOf[slot]
		if !ok {
			group, groupOf[slot] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[group] = append(groups[group], i)
	}
	return groups
}

// topology says where the masters are. A plain server is one master with an empty tag.
type topology struct {
	// anchors has a hash tag for one slot of each master. Fences are stored under
	// each, so that any master that loses writes loses them with its fences.
	anchors []string
	layout  string // changes when a slot moves or a master is replaced
	read    time.Time
}

// masters returns a topology that is at most maxAge old.
func (s *Sink) masters(ctx context.Context, maxAge time.Duration) (topology, error) {
	if s.cluster == nil {
		return topology{anchors: []string{""}}, nil
	}
	s.mu.Lock()
	known := s.topology
	s.mu.Unlock()
	if time.Since(known.read) < maxAge {
		return known, nil
	}
	ranges, err := s.cluster.ClusterSlots(ctx).Result() //nolint:staticcheck // it is what go-redis routes by
	if err != nil {
		return topology{}, explain(err)
	}
	// Resharding moves runs of slots. Ranking them in a scattered order makes it
	// unlikely to move an anchor, which costs a resync.
	rank := func(slot int) uint16 { return bits.Reverse16(uint16(slot + 0x1555)) }
	anchors, layout, covered := map[string]int{}, []string{}, 0
	for _, r := range ranges {
		master := r.Nodes[0].ID
		layout = append(layout, fmt.Sprint(r.Start, r.End, master))
		covered += r.End - r.Start + 1
		best, ok := anchors[master]
		if !ok {
			best = r.Start
		}
		for slot := r.Start; slot <= r.End; slot++ {
			if rank(slot) < rank(best) {
				best = slot
			}
		}
		anchors[master] = best
	}
	if covered != slotCount {
		return topology{}, errors.New("redis: the cluster does not serve every slot")
	}
	slices.Sort(layout)
	now := topology{layout: strings.Join(layout, ","), read: time.Now()}
	for _, slot := range anchors {
		now.anchors = append(now.anchors, slotTag(slot))
	}
	slices.SortFunc(now.anchors, cmp.Compare)
	if now.layout != known.layout {
		s.cluster.ReloadState(ctx)
	}
	s.mu.Lock()
	s.topology = now
	s.mu.Unlock()
	return now, nil
}
