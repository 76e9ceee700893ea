# For tests/walks: the first turn notes its own stacks, and the last is stepped through.
$stacks = []
ERROR = RuntimeError.new
ERROR.set_backtrace([])
LIST = [1]

def note
  places = caller_locations(1).reverse.reject { |place| place.base_label == "reverse_each" }
  $stacks << places.map { |place| [place.label.sub(/\w+#/, ""), place.lineno] }
end

def leaf(number)
  note if $noting
  number + 1
end

def thrower
  note if $noting
  raise ERROR
end

def middle
  leaf(1)
  thrower
end

def guarded
  middle
rescue RuntimeError
  note if $noting
end

def scenario
  guarded
  LIST.reverse_each { |number| leaf(number) }
end

turn = 0
while turn < 40
  $noting = turn == 0
  if turn == 39
    STDOUT.syswrite("ready\n#{$stacks.inspect}\n")
    STDIN.sysread(1)
  end
  scenario
  turn += 1
end
STDIN.sysread(1)
