def count_pairs(numbers: list[int], target: int) -> int:
    """How many pairs of positions i < j have numbers[i] + numbers[j] == target."""
    # EVOLVE-BLOCK-START
    count = 0
    for i in range(len(numbers)):
        for j in range(i + 1, len(numbers)):
            if numbers[i] + numbers[j] == target:
                count += 1
    return count
    # EVOLVE-BLOCK-END
