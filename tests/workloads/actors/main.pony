"""
Actors whose counts follow from the arguments. Each prints its type and address, so that the output
of a runtime with statistics can be matched to it.
"""
use @printf[I32](format: Pointer[U8] tag, ...)
use @fflush[I32](stream: Pointer[None])
use @getchar[I32]()

primitive Say
  fun apply(name: String, who: Any tag) =>
    @printf("%s %zu\n".cstring(), name.cstring(), digestof who)

actor Spinner
  var _state: U64 = 1

  new create() => Say("Spinner", this)

  be spin(rounds: U64) =>
    var i: U64 = 0
    while i < 2_000_000 do
      _state = (_state xor (_state >> 7)) * 6364136223846793005
      i = i + 1
    end
    if rounds > 1 then spin(rounds - 1) end

class Node
  let next: (Node | None)

  new create(next': (Node | None)) => next = next'

actor Builder
  """Keeps many short lists, so that each collection has much to mark, and makes garbage."""
  let _lists: Array[(Node | None)] = Array[(Node | None)].init(None, 4000)
  let _grown: Array[U64] = Array[U64]

  new create() => Say("Builder", this)

  be build(rounds: USize) =>
    var i: USize = 0
    while i < 100 do
      var list: (Node | None) = None
      var length: USize = 0
      while length < 10 do
        list = Node(list)
        length = length + 1
      end
      try _lists(((rounds * 100) + i) % _lists.size())? = list end
      i = i + 1
    end
    _grown.push(rounds.u64())
    if rounds > 1 then build(rounds - 1) end

actor Pinger
  new create() => Say("Pinger", this)

  be ping(other: Ponger, left: U64) =>
    if left > 0 then other.pong(this, left) end

actor Ponger
  new create() => Say("Ponger", this)

  be pong(other: Pinger, left: U64) => other.ping(this, left - 1)

actor Mayfly
  var _kept: (Array[U8] | None) = None

  new create() => _kept = Array[U8].init(1, 3000)

actor Hoarder
  let _hoard: Array[Array[U8]] = Array[Array[U8]](64)

  be hoard(blocks: USize, main: Main) =>
    while _hoard.size() < blocks do _hoard.push(Array[U8].init(1, 1 << 20)) end
    main.rest(this)

  be wake() => None

actor Main
  new create(env: Env) =>
    let count = {(index: USize): U64 => try env.args(index)?.u64()? else 0 end}
    @printf("ready\n".cstring())
    @fflush(Pointer[None])
    @getchar()
    if count(1) > 0 then Spinner.spin(count(1)) end
    if count(2) > 0 then Builder.build(count(2).usize()) end
    if count(3) > 0 then Pinger.ping(Ponger, count(3)) end
    var made: U64 = 0
    while made < count(4) do
      Mayfly
      made = made + 1
    end
    if count(5) > 0 then Hoarder.hoard(count(5).usize(), this) end

  be rest(hoarder: Hoarder) =>
    """Blocks its scheduler, with three messages waiting for it."""
    idle()
    idle()
    idle()
    @printf("resting\n".cstring())
    @fflush(Pointer[None])
    @getchar()
    hoarder.wake()

  be idle() => None
