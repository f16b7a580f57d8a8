"""What is particular to each library whose arrays, handles or streams a call takes, in a file for each.

None of these imports its library. A value can only be one of that library's if the application has imported it.
"""
